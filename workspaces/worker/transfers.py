"""Sending the files of workspaces and volumes to the archive store, and fetching them from it."""

import logging
import shutil
import time
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import connection

from machines import archive, loop, store
from machines.archive import background
from machines.errors import MachineError
from workspaces.lifecycle.states import DEADLINES_S, State
from workspaces.models import Volume, Workspace
from workspaces.models.owned import Owned
from workspaces.volumes import volumes
from workspaces.worker.lease import leased

log = logging.getLogger(__name__)

POLL_S = 0.25
_RETRY_S = 5


@cache
def bucket() -> archive.Bucket:
    return archive.bucket(settings.ROOST_ARCHIVE_URL)


def save(key: str, source: Path) -> None:
    connection.close()  # back to the pool, for what may be hours
    background.save(settings.ROOST_ARCHIVE_URL, key, source)


def load(key: str, target: Path) -> None:
    connection.close()
    background.load(settings.LAYOUT, settings.ROOST_ARCHIVE_URL, key, target)


def require_archive(row: Owned) -> None:
    bucket().names(row.archive_key)


def require_copy(row: Owned) -> None:
    """Raise if the archive lacks files that the row says it has. Then what this host has may be the only copy."""
    if row.in_archive and not archive.exists(bucket(), row.archive_key):
        raise MachineError(f"The archive store has no {row.archive_key}. Ask the operator to restore it.")


def save_machine(workspace: Workspace) -> None:
    """Send a workspace's files to the archive store.

    A workspace that never started may have no disk yet, and gets one when it does.
    """
    folder = settings.LAYOUT.machine(str(workspace.id))
    if workspace.started_at or folder.exists():
        Workspace.objects.filter(pk=workspace.pk).update(in_archive=True)
        save(workspace.archive_key, folder)
    if not workspace.destination_id:
        records = settings.LAYOUT.archived_records(str(workspace.id))
        for record in folder.glob("*.json"):
            records.mkdir(parents=True, exist_ok=True)
            shutil.copy(record, records)


def load_machine(workspace: Workspace) -> None:
    if workspace.in_archive:
        load(workspace.archive_key, settings.LAYOUT.machine(str(workspace.id)))


def forget(row: Owned) -> None:
    if row.in_archive:
        archive.remove(bucket(), row.archive_key)
        store.remove(settings.LAYOUT.archived_records(str(row.id)))
        type(row)._default_manager.filter(pk=row.pk).update(in_archive=False)


def move_volume(volume: Volume) -> None:
    """Do this host's half of a volume's move. Call it under the volume's lease. It is tried until it works."""
    try:
        _send_volume(volume) if volume.destination_id else _fetch_volume(volume)
    except (MachineError, OSError) as error:
        log.error("Could not move the volume %s: %s", volume.id, error)
        Volume.objects.filter(pk=volume.pk, state=Volume.State.MOVING).update(reason=str(error))
        time.sleep(_RETRY_S)


def await_volume(volume: Volume) -> Volume:
    """Wait until a volume is on this host.

    Returns once it is on this host. A move that is in trouble goes on, but nobody is kept waiting for it.
    """
    deadline = time.monotonic() + DEADLINES_S[State.UNARCHIVING]
    while volume.state == Volume.State.MOVING:
        if volume.host.name == settings.ROOST_HOST_NAME:
            with leased(volume.id, wait=True):  # not left to a task, as all threads may be waiting like this one
                volume.refresh_from_db()
                if volume.state == Volume.State.MOVING and volume.host.name == settings.ROOST_HOST_NAME:
                    move_volume(volume)
        else:
            time.sleep(POLL_S)
        volume.refresh_from_db()
        if volume.state == Volume.State.MOVING and (
            volume.reason or volume.host.lost_at or time.monotonic() > deadline
        ):
            raise MachineError(f"The volume {volume} is still on its way from another host. {volume.reason}".strip())
    return volume


def _send_volume(volume: Volume) -> None:
    """Put a volume into the archive store, and hand its row to the destination.

    If it was sent on before it had arrived, the archive's copy is still the only one.
    """
    file, destination = settings.LAYOUT.volume(str(volume.id)), volume.destination
    assert destination is not None
    if not volume.in_transit:
        Volume.objects.filter(pk=volume.pk).update(in_archive=True)
        with loop.locked(file):
            save(volume.archive_key, file)
    with volumes.locked(volume):
        if volume.state != Volume.State.MOVING or volume.destination != destination:
            return
        volume.host, volume.destination, volume.reason = destination, None, ""
        volume.in_transit = volume.in_archive = True
    store.remove(file)


def _fetch_volume(volume: Volume) -> None:
    file = settings.LAYOUT.volume(str(volume.id))
    require_copy(volume)
    store.remove(file)  # what an earlier stay has left
    load(volume.archive_key, file)
    with volumes.locked(volume):
        if volume.state != Volume.State.MOVING or volume.destination_id:
            return
        volume.state = Volume.State.GROWING if volume.actual_gib < volume.size_gib else Volume.State.READY
        volume.in_transit, volume.reason = False, ""
    forget(volume)
