"""Comparing this host's store with the database.

What the database knows to be unwanted is removed. Whatever else it cannot account for may be the only copy of someone's
work, as after the database was put back to an older dump, so it is listed for the admin and waits for their word.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from django.conf import settings

from common.sweeps import guarded
from machines import archive, inventory
from machines.images import collection
from machines.layout import Layout
from workspaces.lifecycle.states import State
from workspaces.models import Host, ImageBuild, Snapshot, UnknownFile, Volume, Workspace
from workspaces.worker import images, orphans, transfers
from workspaces.worker.lease import leased

log = logging.getLogger(__name__)

EVERY_S = 30
NEVER_HEARD_OF = "The database has never heard of it."

Kind = UnknownFile.Kind


@dataclass(frozen=True)
class _Shelf:
    """One kind of thing that the store keeps under ids."""

    kind: str
    model: type[Workspace | Volume | Snapshot]
    stored: Callable[[Layout], set[UUID]]
    unclaimed: Callable[[set[UUID]], set[UUID]]
    path: Callable[[Layout, str], Path]
    remove: Callable[[Layout, str], None]


def _unclaimed_disks(ids: set[UUID]) -> set[UUID]:
    of_builds = set(map(UUID, collection.job_ids(settings.LAYOUT)))
    return orphans.without(Workspace.objects.filter(orphans.owns_files()), ids - of_builds)


def _unclaimed_volumes(ids: set[UUID]) -> set[UUID]:
    return orphans.without(Volume.objects.filter(orphans.owns_files()), ids)


def _unclaimed_snapshots(ids: set[UUID]) -> set[UUID]:
    return orphans.without(Snapshot.objects.exclude(state=Snapshot.State.DELETED), ids)  # any host may have a copy


_SHELVES = [
    _Shelf(Kind.DISK, Workspace, inventory.of_disks, _unclaimed_disks, Layout.machine, inventory.remove_disk),
    _Shelf(Kind.VOLUME, Volume, inventory.of_volumes, _unclaimed_volumes, Layout.volume, inventory.remove_volume),
    _Shelf(
        Kind.SNAPSHOT,
        Snapshot,
        inventory.of_snapshots,
        _unclaimed_snapshots,
        Layout.snapshot,
        inventory.remove_snapshot,
    ),
]


def sweep() -> float:
    """Remove leftovers, and bring the list of unknown files up to date. Returns the seconds until its next turn."""
    layout, host = settings.LAYOUT, Host.objects.get(name=settings.ROOST_HOST_NAME)
    with leased(uuid5(NAMESPACE_URL, __name__), wait=True):
        for shelf in _SHELVES:
            unclaimed = shelf.unclaimed(shelf.stored(layout))
            UnknownFile.objects.filter(host=host, kind=shelf.kind).exclude(name__in=map(str, unclaimed)).delete()
            for row_id in unclaimed:
                with guarded(row_id), leased(row_id) as had:
                    if had and shelf.unclaimed({row_id}):
                        _settle(host, shelf, row_id)
        keys = images.unknown_keys()
        UnknownFile.objects.filter(host=host, kind=Kind.IMAGE).exclude(name__in=keys).delete()
        for key in keys:
            with guarded(key):
                _report(host, Kind.IMAGE, key, layout.image(key), NEVER_HEARD_OF, partial(images.release_unknown, key))
    return EVERY_S


def _settle(host: Host, shelf: _Shelf, row_id: UUID) -> None:
    layout, name = settings.LAYOUT, str(row_id)
    path, remove = shelf.path(layout, name), partial(shelf.remove, layout, name)
    if shelf.kind == Kind.DISK and _is_newer_than_archive(row_id, path):
        if not inventory.has_processes(layout, name):  # else after `orphans` has ended its guest
            aside = path.rename(layout.machine(str(uuid4())))  # or its next wake would replace it
            log.warning("The disk of %s is newer than its archive, and is now %s", row_id, aside)
    elif path.exists() and (doubt := _doubt(shelf, row_id)):  # else there is only a draft
        _report(host, shelf.kind, name, path, doubt, remove)
    else:
        log.warning("Removing the leftover files of %s", row_id)
        remove()
        UnknownFile.objects.filter(host=host, kind=shelf.kind, name=name).delete()


def _is_newer_than_archive(workspace_id: UUID, folder: Path) -> bool:
    """Whether a disk was written after the database last saw it archived, which only a restored database allows."""
    archived, disk = Workspace.objects.filter(pk=workspace_id, state=State.ARCHIVED), folder / "root.img"
    return disk.exists() and archived.filter(moved_at__lt=datetime.fromtimestamp(disk.stat().st_mtime, UTC)).exists()


def _doubt(shelf: _Shelf, row_id: UUID) -> str:
    """Say why files that nothing on this host claims may still be wanted, or nothing if they surely are not."""
    row = shelf.model.objects.filter(pk=row_id).first()
    if row is None:
        return "" if ImageBuild.objects.filter(pk=row_id).exists() else NEVER_HEARD_OF
    if row.state == State.DELETED:
        return ""
    if row.state != State.ARCHIVED:
        return f"The database has the {row.kind} {row} on the host {row.host}."
    if archive.exists(transfers.bucket(), row.archive_key):
        return ""
    return f"The database has the {row.kind} {row} in the archive, which lacks it."


def _report(host: Host, kind: str, name: str, path: Path, reason: str, remove: Callable[[], None]) -> None:
    """List a file for the admin, or remove it if they have said so."""
    if asked := UnknownFile.objects.filter(host=host, kind=kind, name=name, deleting=True).first():
        remove()
        asked.delete()
        return
    files = [each.lstat() for each in (path.iterdir() if path.is_dir() else [path]) if not each.is_dir()]
    written = max((each.st_mtime for each in files), default=path.lstat().st_mtime)
    facts = {"path": str(path), "reason": reason, "modified_at": datetime.fromtimestamp(written, UTC)}
    facts["size_bytes"] = sum(each.st_blocks * 512 for each in files)
    if UnknownFile.objects.update_or_create(host=host, kind=kind, name=name, defaults=facts)[1]:
        log.warning("Keeping %s until an admin deletes it under Unknown files. %s", path, reason)
