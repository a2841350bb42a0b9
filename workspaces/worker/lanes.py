"""The worker's threads, in one lane for each kind of work, so that no kind waits for another.

In each lane teams take turns. Celery's own threads only hand work over, which leaves them free for the timers.
"""

import contextvars
import logging
import threading
from collections.abc import Callable, Hashable
from functools import partial
from uuid import UUID

from django.db import connection

from common.fair_pool import FairPool
from workspaces.lifecycle.states import State
from workspaces.models import Snapshot, Volume, Workspace
from workspaces.worker import archive_steps, snapshot_steps, steps, volume_steps

log = logging.getLogger(__name__)


class Lane:
    def __init__(self, name: str, threads: int, per_team: int) -> None:
        self.pool = FairPool(name, threads, per_team)
        self._lock = threading.Lock()
        self._queued: set[Hashable] = set()

    def add(self, team_id: Hashable, job: Callable[..., object], *args: Hashable) -> None:
        """Queue a call, unless the same one is waiting already. The watch asks again each second for what waits."""

        def run() -> None:
            with self._lock:
                self._queued.remove((job, args))
            try:
                job(*args)
            except Exception:
                log.exception("%s%s failed", job.__name__, args)
            finally:
                connection.close()

        with self._lock:
            if (job, args) not in self._queued:
                self._queued.add((job, args))
                self.pool.submit(team_id, partial(contextvars.copy_context().run, run))


WAKES = Lane("wakes", threads=12, per_team=8)
"""Starting a workspace from its own files, and changing one that runs."""
ENDS = Lane("ends", threads=12, per_team=8)
"""Suspending, stopping and deleting, by which lifetimes and budgets take effect."""
COPIES = Lane("copies", threads=12, per_team=8)
"""Making disks: first starts, snapshots, forks, restores and volumes."""
ARCHIVES = Lane("archives", threads=4, per_team=2)
FETCHES = Lane("fetches", threads=4, per_team=2)
"""Bringing files back from the archive store."""
HANDOVERS = Lane("handovers", threads=4, per_team=2)
"""Sending what another host waits for. Nothing here waits for another host in turn, so two cannot block each other."""
CLEARING = Lane("clearing", threads=2, per_team=2)
"""Removing unused images and uploads."""
ALL = (WAKES, ENDS, COPIES, ARCHIVES, FETCHES, HANDOVERS, CLEARING)


def finish() -> None:
    """Wait for the jobs that run, and leave the others to the next worker.

    Call it before Python begins to exit. From then on it refuses new threads' work, which would fail a sound step.
    """
    for lane in ALL:
        lane.pool.close()
    for lane in ALL:
        lane.pool.join()


def queue_workspace(workspace_id: UUID) -> None:
    if workspace := steps.pending_here(workspace_id):
        lane = lane_of(workspace)
        lane.add(workspace.team_id, _advance, workspace_id, lane)


def queue_volume(volume_id: UUID) -> None:
    volume = Volume.objects.get(pk=volume_id)
    lane = COPIES if volume.state != Volume.State.MOVING else HANDOVERS if volume.destination_id else FETCHES
    lane.add(volume.team_id, volume_steps.advance, volume_id)


def queue_snapshot(snapshot_id: UUID) -> None:
    COPIES.add(Snapshot.objects.get(pk=snapshot_id).team_id, snapshot_steps.advance, snapshot_id)


def lane_of(workspace: Workspace) -> Lane:
    """Return the lane of a pending workspace's next step."""
    if workspace.state in (State.SUSPENDING, State.STOPPING, State.DELETING):
        return ENDS
    if workspace.state == State.UNARCHIVING:
        return FETCHES
    if workspace.state == State.ARCHIVING and not workspace.copying:
        return WAKES if archive_steps.is_called_off(workspace) else ARCHIVES
    is_own = workspace.started_at and not workspace.source_id
    return WAKES if is_own and workspace.unsettled and workspace.state != State.ARCHIVING else COPIES


def _advance(workspace_id: UUID, lane: Lane) -> None:
    """Take a workspace's steps that belong in this lane, and then queue it in the lane of its next one."""
    has_left = False

    def leaves(workspace: Workspace) -> bool:
        nonlocal has_left
        has_left = lane_of(workspace) is not lane
        return has_left

    steps.advance(workspace_id, until=leaves)
    if has_left:
        queue_workspace(workspace_id)
