"""Making, growing and removing a volume's file."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from uuid import UUID

from django.conf import settings

from common.celery import wake
from machines import disks, loop, store
from machines.errors import MachineError
from workspaces.lifecycle.states import State
from workspaces.models import Volume
from workspaces.snapshots import records, undo
from workspaces.volumes import volumes
from workspaces.worker import replication, transfers, undo_steps
from workspaces.worker.lease import leased


def advance(volume_id: UUID) -> None:
    with leased(volume_id, wait=True):
        volume = Volume.objects.get(pk=volume_id)
        if volume.host.name != settings.ROOST_HOST_NAME:  # it has moved on since the wake-up
            return
        if volume.state in (Volume.State.MOVING, Volume.State.DELETING) and volume.snapshots.filter(due=True).exists():
            return  # the next sweep comes back to it
        if volume.state == Volume.State.MOVING:
            transfers.move_volume(volume)
        elif volume.state == Volume.State.DELETING:
            transfers.forget(volume)
            store.remove(store.draft_of(file := settings.LAYOUT.volume(str(volume.id))))
            store.remove(file)
            with volumes.locked(volume):
                volume.state, volume.reason = Volume.State.DELETED, ""
                _release_source(volume)
        elif volume.source and volume.source.due:
            return  # the fork's child makes it, once the parent has been copied
        elif volume.state == Volume.State.CREATING or not _may_be_mounted(volume):
            shape(volume)


def shape(volume: Volume) -> None:
    """Give a volume that nothing has mounted its size. Call it under the volume's lease."""
    volume.refresh_from_db()
    if volume.state in (Volume.State.CREATING, Volume.State.GROWING):
        file = settings.LAYOUT.volume(str(volume.id))
        with reporting(volume):
            if volume.source_id and volume.state == Volume.State.CREATING:
                replication.fetch(f"snapshots/{volume.source_id}")
                with loop.locked(file) if file.exists() else nullcontext(), store.building(file) as draft:
                    undo_steps.keep_volume(volume)
                    store.clone(settings.LAYOUT.snapshot_volume(str(volume.source_id), str(volume.source_disk)), draft)
            disks.create_volume(file, volume.size_gib)
            disks.grow(file, volume.size_gib)


@contextmanager
def reporting(volume: Volume) -> Iterator[None]:
    """Record whether the block has given the volume its size."""
    size_gib, reason = volume.size_gib, ""
    try:
        yield
    except (MachineError, OSError) as error:
        what = "fill the volume from its snapshot" if volume.source_id else f"give the volume {volume.size_gib} GiB"
        size_gib, reason = volume.actual_gib, f"Could not {what}: {error}"
    with volumes.locked(volume):
        if volume.state in (Volume.State.CREATING, Volume.State.GROWING):
            volume.state = Volume.State.READY if size_gib else Volume.State.FAILED
            volume.size_gib = volume.actual_gib = size_gib
            volume.reason = reason
            _release_source(volume)


def _release_source(volume: Volume) -> None:
    if volume.source_id:
        wake(records.ADVANCE, volume.source_id, host=volume.host.name)
        volume.source = None
        undo.call_off(volume)


def _may_be_mounted(volume: Volume) -> bool:
    """Whether a guest may have the volume. Then that workspace's own steps grow it."""
    return volume.attachments.exclude(workspace__state__in=[State.STOPPED, State.FAILED]).exists()
