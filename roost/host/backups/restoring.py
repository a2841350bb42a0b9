"""Putting a backup's disks beside its restored database, and making the rows say what is true of them now."""

from collections.abc import Callable
from pathlib import Path

from django.conf import settings

from accounts import audit
from machines import archive, store
from roost.host.backups import guest_tools
from roost.host.backups.catalogue import Catalogue
from roost.host.backups.repository import Repository
from workspaces.lifecycle import deletion
from workspaces.lifecycle.states import Memory, State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Copy, Host, Snapshot, Volume, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.snapshots import undo
from workspaces.volumes import volumes
from workspaces.worker import backup_copies, transfers
from workspaces.worker.backup_copies import IN_ARCHIVE

_RESTORED = "It was restored from a backup, which holds no memory."
_DELETED = "It was deleted while the backup was made."


def load_disks(repository: Repository, catalogue: Catalogue, say: Callable[[str], None]) -> None:
    away = [*Workspace.objects.filter(state__in=IN_ARCHIVE), *Volume.objects.filter(in_transit=True)]
    archived = {row.archive_key for row in away}
    joined = {"host__joined": True}  # such a host has its own disks, which are newer
    left = [*Workspace.objects.filter(PRESENT, **joined), *Volume.objects.filter(PRESENT, **joined)]
    for key in sorted(catalogue.objects.keys() - ({row.archive_key for row in left} - archived)):
        if key.startswith("roost/") or (target := _place_of(key)).exists():  # from an interrupted restore
            continue
        say(f"Restoring {key}")
        if key in archived:
            store.remove(target := store.draft_of(target))
        repository.load(catalogue, key, target)
        if key in archived:
            archive.save(transfers.bucket(), key, target)
            store.remove(target)
    for key in (key for key in catalogue.objects if key.startswith(guest_tools.KEY_PREFIX)):
        with backup_copies.staging("backup") as folder:
            repository.load(catalogue, key, folder / "tools.tar")
            guest_tools.unpack(settings.LAYOUT, folder / "tools.tar")
    for path in set(Copy.objects.filter(in_archive=True).values_list("path", flat=True)):
        if not archive.exists(transfers.bucket(), path):
            Copy.objects.filter(path=path).update(in_archive=False)


def settle_rows(catalogue: Catalogue) -> None:
    """Make the restored rows match the restored disks.

    What ran is suspended as of the backup: it wakes on use, and a trial restore sets no service going.
    """
    Host.objects.filter(name=catalogue.host).update(name=settings.ROOST_HOST_NAME)
    here = {"host__name": settings.ROOST_HOST_NAME}
    deleted = [key.partition("/")[2] for key in catalogue.deleted]
    for workspace in Workspace.objects.filter(PRESENT, **here):
        with changing(workspace) as change:
            change.wakes_worker = False
            change.at = max(catalogue.taken_at, workspace.moved_at)
            current = change.workspace
            if str(workspace.id) in deleted:
                change.want(State.DELETED, _DELETED)
                continue
            if current.state == State.RUNNING:
                current.wanted = State.SUSPENDED
                change.move(State.SUSPENDING)
                change.move(State.SUSPENDED, memory=Memory.LOST)
            elif current.state == State.SUSPENDED:
                current.memory = Memory.LOST
                change.begin()
            if current.state == State.SUSPENDED:
                current.memory_lost = _RESTORED
    deletion.put_off_all("It was restored from a backup.")
    Snapshot.objects.filter(PRESENT, expires_at__isnull=False).update(expires_at=undo.expiry())
    for volume in Volume.objects.filter(PRESENT, pk__in=deleted, **here):
        with volumes.locked(volume):
            volume.attachments.all().delete()
            volume.state = Volume.State.DELETING
    audit.record(None, "backup.restore", catalogue.host, taken_at=catalogue.taken_at.isoformat())


def _place_of(key: str) -> Path:
    layout, (kind, _, name) = settings.LAYOUT, key.partition("/")
    places = {"workspaces": layout.machine, "volumes": layout.volume, "images": layout.image}
    return places.get(kind, layout.snapshot)(name)
