"""Ending the guests that this host has and no row accounts for."""

import logging
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet

from common.sweeps import guarded
from machines import inventory
from workspaces import network
from workspaces.lifecycle.states import OFF, State
from workspaces.models import Spare, Workspace
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of
from workspaces.worker.mounts import Mounts

log = logging.getLogger(__name__)

GUESTS_EVERY_S = 5


def end_guests() -> float:
    """End the guests that no running workspace accounts for, such as one started by a step that missed its deadline."""
    here = Workspace.objects.filter(owns_files())
    entitled = here.exclude(state__in=OFF)
    for guest_id in without(entitled, inventory.of_guests(settings.LAYOUT)):
        with guarded(guest_id), leased(guest_id) as had:
            if had and without(entitled, {guest_id}):
                log.warning("Ending the guest %s, which no running workspace accounts for", guest_id)
                if workspace := here.filter(pk=guest_id).first():
                    _power_off(workspace)
                inventory.end_guest(settings.LAYOUT, str(guest_id))
    return GUESTS_EVERY_S


def owns_files() -> Q:
    """Select the workspaces or volumes whose files belong on this host."""
    return Q(host__name=settings.ROOST_HOST_NAME) & ~Q(state__in=[State.DELETED, State.ARCHIVED])


def without(rows: QuerySet[Any], ids: set[UUID]) -> set[UUID]:
    """Return the ids that belong to none of the rows, and to no spare."""
    # Spares first: one turns into a workspace of the same id, and must not slip between the two looks.
    ids = ids.difference(Spare.objects.filter(pk__in=ids).values_list("pk", flat=True))
    return ids.difference(rows.filter(pk__in=ids).values_list("pk", flat=True))


def _power_off(workspace: Workspace) -> None:
    if inventory.has_processes(settings.LAYOUT, str(workspace.id)):
        runtime_of(workspace).stop(spec_of(workspace, Mounts(workspace).all))
    network.disconnect(workspace)
