"""Volume snapshots on a schedule, and their retention."""

from datetime import timedelta

from django.utils import timezone

from common.errors import RoostError
from common.sweeps import guarded
from workspaces.models import Snapshot, Volume
from workspaces.models.workspaces import PRESENT
from workspaces.snapshots import records, taking
from workspaces.snapshots.schemas import SnapshotIn


def sweep() -> None:
    """Ask for the snapshots that are due. Turns that were missed while Roost was down make one snapshot, not many."""
    for volume in Volume.objects.filter(state=Volume.State.READY, next_snapshot_at__lte=timezone.now()):
        with guarded(volume):
            _take_turn(volume)


def _take_turn(volume: Volume) -> None:
    now, row = timezone.now(), Volume.objects.filter(pk=volume.pk)
    next_at = now + timedelta(seconds=volume.snapshot_schedule["every_s"])
    if row.filter(next_snapshot_at=volume.next_snapshot_at).update(next_snapshot_at=next_at, schedule_error=""):
        try:
            taking.take_of_volume(None, volume, SnapshotIn(name=f"scheduled-{now:%Y%m%d-%H%M%S}"))
        except RoostError as error:
            row.update(schedule_error=f"The last scheduled snapshot was refused. {error}")


def prune(newest: Snapshot) -> None:
    """Discard the scheduled snapshots beyond the number to keep.

    Only a snapshot that is ready pushes an older one out. Those taken on demand are never pruned.
    """
    volume = Volume.objects.get(snapshots=newest)
    older = volume.snapshots.filter(PRESENT, scheduled=True, created_at__lte=newest.created_at).order_by("-created_at")
    ready = older.filter(state=Snapshot.State.READY)
    surplus = ready[volume.snapshot_schedule["keep"] :] if volume.snapshot_schedule else []
    for snapshot in (*surplus, *older.filter(state=Snapshot.State.FAILED).exclude(pk=newest.pk)):
        records.discard(snapshot)
