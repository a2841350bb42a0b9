"""Removing what this host has and no row accounts for."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet

from common.sweeps import guarded
from machines import inventory
from machines.layout import Layout
from workspaces import network
from workspaces.lifecycle.states import OFF, State
from workspaces.models import Spare, Volume, Workspace
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of
from workspaces.worker.mounts import Mounts

log = logging.getLogger(__name__)

GUESTS_EVERY_S = 5
FILES_EVERY_S = 30


def end_guests() -> float:
    """End the guests that no running workspace accounts for, such as one started by a step that missed its deadline."""
    here = Workspace.objects.filter(_owns_files())
    entitled = here.exclude(state__in=OFF)
    for guest_id in _without(entitled, inventory.of_guests(settings.LAYOUT)):
        with guarded(guest_id), leased(guest_id) as had:
            if had and _without(entitled, {guest_id}):
                log.warning("Ending the guest %s, which no running workspace accounts for", guest_id)
                if workspace := here.filter(pk=guest_id).first():
                    _power_off(workspace)
                inventory.end_guest(settings.LAYOUT, str(guest_id))
    return GUESTS_EVERY_S


def remove_files() -> float:
    layout = settings.LAYOUT
    unclaimed = _remove(Workspace.objects.all(), inventory.of_disks(layout), inventory.remove_disk)
    unclaimed |= _remove(Volume.objects.all(), inventory.of_volumes(layout), inventory.remove_volume)
    for note in _notes().glob("*"):
        if UUID(note.name) not in unclaimed:
            note.unlink()
    return FILES_EVERY_S


def _owns_files() -> Q:
    return Q(host__name=settings.ROOST_HOST_NAME) & ~Q(state__in=[State.DELETED, State.ARCHIVED])


def _without(rows: QuerySet[Workspace] | QuerySet[Volume], ids: set[UUID]) -> set[UUID]:
    # Spares first: one turns into a workspace of the same id, and must not slip between the two looks.
    ids = ids.difference(Spare.objects.filter(pk__in=ids).values_list("pk", flat=True))
    return ids.difference(rows.filter(pk__in=ids).values_list("pk", flat=True))


def _power_off(workspace: Workspace) -> None:
    if inventory.has_processes(settings.LAYOUT, str(workspace.id)):
        runtime_of(workspace).stop(spec_of(workspace, Mounts(workspace).all))
    network.disconnect(workspace)


def _remove(
    rows: QuerySet[Workspace] | QuerySet[Volume], stored: set[UUID], remove: Callable[[Layout, str], None]
) -> set[UUID]:
    """Remove the files that are surely unwanted, and return all ids that have files and no claim to them."""
    owners = rows.filter(_owns_files())
    unclaimed = _without(owners, stored)
    for row_id in unclaimed:
        with guarded(row_id), leased(row_id) as had:
            if had and _without(owners, {row_id}) and _surely_unwanted(row_id, rows.filter(pk=row_id).first()):
                log.warning("Removing the leftover files of %s", row_id)
                remove(settings.LAYOUT, str(row_id))
    return unclaimed


def _surely_unwanted(row_id: UUID, row: Workspace | Volume | None) -> bool:
    """Whether an orphan's files can go.

    A wrong DATABASE_URL or ROOST_HOST_NAME makes every disk look like an orphan, so doubt buys a disk time.
    """
    if row and row.state in (State.DELETED, State.ARCHIVED):
        return True
    note = _notes() / str(row_id)
    if not note.exists():
        log.warning("The files of %s belong to nothing on this host, and will be removed", row_id)
        note.parent.mkdir(exist_ok=True)
        note.touch()
    noticed_at = note.stat().st_mtime
    if row:  # its host is a living one, and not this one under a former name
        return row.host.last_seen_at.timestamp() > noticed_at
    return time.time() - noticed_at > settings.ROOST_KEEP_ORPHANS_S


def _notes() -> Path:
    """The folder with an empty file for each orphan, whose time says when it was first seen."""
    return settings.LAYOUT.store / "orphans"
