"""Undo snapshots: what a restore replaces, kept for the undo period. Restoring one undoes that restore.

They are billed like any snapshot. They are outside the quota, which must not stop a restore, so their number is
bounded here.
"""

from collections import Counter
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.callers import Caller
from common.sweeps import guarded
from workspaces.lifecycle import creation
from workspaces.lifecycle.states import GONE
from workspaces.models import Snapshot, Volume, Workspace
from workspaces.snapshots import records, taking
from workspaces.snapshots.schemas import SnapshotIn

KEPT = 5
"""How many a workspace or a volume keeps. Those of repeated restores are counted apart, up to as many again."""
REPEAT_WITHIN = timedelta(minutes=15)
"""A restore this soon after the last is a retry, or a search among snapshots. The first one replaced the real work."""

_READY = Q(expires_at__isnull=False, state=Snapshot.State.READY)


def was_asked(row: Workspace | Volume, key: str, digest: str) -> bool:
    """Whether a restore with this idempotency key is under way, or has been carried out."""
    not_called_off = Q(state=Snapshot.State.CREATING) | Q(size_bytes__gt=0)
    earlier = row.snapshots.filter(not_called_off, idempotency_key=key).first() if key else None
    creation.require_same_request(earlier, digest)
    return earlier is not None


def order(caller: Caller, row: Workspace | Volume, key: str, digest: str) -> None:
    """Record the undo snapshot of a restore, before the row is changed for it. Call it under the team's lock.

    The step that restores writes its files first. A restore that overtakes an unfinished one shares that one's.
    """
    if row.source_id and row.undo_snapshot_id:
        return
    undo = taking.new(caller, row, SnapshotIn())
    undo.name, undo.due, undo.expires_at = f"before-restore-{undo.id.hex[:10]}", False, expiry()
    undo.idempotency_key, undo.request_digest = key, digest
    last = row.undo_snapshot
    undo.repeats = bool(last and undo.created_at - last.created_at < REPEAT_WITHIN)
    if isinstance(row, Workspace):
        undo.settings = {name: getattr(row, name) for name in records.SETTINGS}
    else:
        undo.disks = [taking.disk_of(row)]
    records.save(undo)
    row.undo_snapshot = undo


def expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.UNDO_DELETE_S)


def untaken(row: Workspace | Volume) -> Snapshot | None:
    """Return the row's undo snapshot if its files are still to be written, which means that nothing is replaced yet."""
    if row.undo_snapshot_id is None:
        return None
    return Snapshot.objects.filter(pk=row.undo_snapshot_id, state=Snapshot.State.CREATING).first()


def call_off(row: Workspace | Volume) -> None:
    """Drop the undo snapshot of a restore that has not gone ahead."""
    if undo := untaken(row):
        records.discard(undo)
        row.undo_snapshot = row.snapshots.filter(_READY).order_by("created_at").last()


def prune(row: Workspace | Volume) -> None:
    """Discard the row's oldest undo snapshots beyond the number to keep."""
    _keep_latest(row.snapshots.all())


def sweep() -> None:
    """Discard the undo snapshots that have expired.

    Those of a team's deleted workspaces and volumes share one allowance, or making and deleting would get round it.
    """
    for undo in Snapshot.objects.filter(_READY, expires_at__lte=timezone.now()):
        with guarded(undo):
            records.discard(undo)
    _keep_latest(Snapshot.objects.filter(Q(workspace__state__in=GONE) | Q(volume__state__in=GONE)))


def _keep_latest(rows: QuerySet[Snapshot]) -> None:
    seen: Counter[object] = Counter()
    for undo in rows.filter(_READY).order_by("-created_at"):
        seen[group := (undo.team_id, undo.repeats)] += 1
        if seen[group] > KEPT:
            with guarded(undo):
                records.discard(undo)
