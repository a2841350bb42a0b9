"""Making, growing and removing a volume's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.conf import settings

from machines import disks, store
from machines.errors import MachineError
from workspaces import volumes
from workspaces.models import Volume
from workspaces.states import State
from workspaces.worker import transfers
from workspaces.worker.lease import leased


def advance(volume_id: UUID) -> None:
    with leased(volume_id, wait=True):
        volume = Volume.objects.get(pk=volume_id)
        if volume.host.name != settings.ROOST_HOST_NAME:  # it has moved on since the wake-up
            return
        if volume.state == Volume.State.MOVING:
            transfers.move_volume(volume)
        elif volume.state == Volume.State.DELETING:
            transfers.forget(volume)
            store.remove(store.draft_of(file := settings.LAYOUT.volume(str(volume.id))))
            store.remove(file)
            with volumes.locked(volume):
                volume.state, volume.reason = Volume.State.DELETED, ""
        elif volume.state == Volume.State.CREATING or not _may_be_mounted(volume):
            shape(volume)


def shape(volume: Volume) -> None:
    """Give a volume that nothing has mounted its size. Call it under the volume's lease."""
    volume.refresh_from_db()
    if volume.state in (Volume.State.CREATING, Volume.State.GROWING):
        file = settings.LAYOUT.volume(str(volume.id))
        with reporting(volume):
            disks.create_volume(file, volume.size_gib)
            disks.grow(file, volume.size_gib)


@contextmanager
def reporting(volume: Volume) -> Iterator[None]:
    """Record whether the block has given the volume its size."""
    size_gib, reason = volume.size_gib, ""
    try:
        yield
    except (MachineError, OSError) as error:
        size_gib, reason = volume.actual_gib, f"Could not give the volume {volume.size_gib} GiB: {error}"
    with volumes.locked(volume):
        if volume.state in (Volume.State.CREATING, Volume.State.GROWING):
            volume.state = Volume.State.READY if size_gib else Volume.State.FAILED
            volume.size_gib = volume.actual_gib = size_gib
            volume.reason = reason


def _may_be_mounted(volume: Volume) -> bool:
    """Then the workspace's own steps grow it."""
    return volume.attachments.exclude(workspace__state__in=[State.STOPPED, State.FAILED]).exists()
