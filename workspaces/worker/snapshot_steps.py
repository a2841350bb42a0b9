"""Writing and removing the files of snapshots. Any of it may run again after a crash at any point."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import OperationalError

from machines import store
from machines.errors import MachineError, PlatformFault
from machines.runtimes.base import Status, machine_files
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Snapshot, Workspace
from workspaces.models.snapshots import UNUSED
from workspaces.snapshots import records, schedule
from workspaces.worker import replication, snapshot_files
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, set_up, spec_of, status_of
from workspaces.worker.mounts import Mounts

log = logging.getLogger(__name__)


def advance(snapshot_id: UUID) -> None:
    """Copy a volume's snapshot, or remove a deleted snapshot's files.

    A workspace's snapshot is taken by `take_due`, as one of that workspace's steps.
    """
    with leased(snapshot_id, wait=True):
        snapshot = Snapshot.objects.get(pk=snapshot_id)
        if snapshot.due and snapshot.volume:
            with leased(snapshot.volume.id, wait=True), _reporting(snapshot):
                for attachment in snapshot.volume.attachments.filter(read_only=False):
                    _flush(attachment.workspace)
                snapshot_files.copy_volumes(snapshot)
                store.sync(snapshot_files.folder_of(snapshot).parent)
                # A first attachment since the request may have let a guest's kernel write what was just copied.
                snapshot.volume.refresh_from_db()
                disks = [snapshot.disks[0] | {"family": snapshot.volume.family}]
                Snapshot.objects.filter(pk=snapshot_id).update(disks=disks)
            if snapshot.scheduled:
                schedule.prune(snapshot)
        if Snapshot.objects.filter(UNUSED, pk=snapshot_id).exists():
            snapshot_files.remove(snapshot)
            with records.locked(snapshot):
                snapshot.state = Snapshot.State.DELETED


def take_due(workspace: Workspace) -> None:
    """Take the workspace's snapshots that are due.

    Call it under the workspace's lease. A snapshot that fails does no harm to the workspace.
    """
    for snapshot in workspace.snapshots.filter(due=True).order_by("created_at"):
        with _reporting(snapshot):
            _copy(workspace, snapshot)
        _marker(snapshot).unlink(missing_ok=True)
    with changing(workspace) as change:
        change.wakes_worker = False
        change.workspace.copying = workspace.snapshots.filter(due=True).exists()


def _copy(workspace: Workspace, snapshot: Snapshot) -> None:
    runtime, spec = runtime_of(workspace), spec_of(workspace, Mounts(workspace).before)
    if workspace.source_id or not settings.LAYOUT.machine(spec.id).exists():
        raise MachineError("The workspace had not started yet.")
    snapshot_files.remove(snapshot)
    with ExitStack() as held:
        interrupted = _marker(snapshot).exists() and workspace.state in (State.RUNNING, State.STOPPING, State.DELETING)
        if interrupted or status_of(workspace) == Status.RUNNING:
            held.callback(_let_work, workspace)
            _marker(snapshot).touch()
            if interrupted:
                runtime.start(spec)
            agent_of(workspace).call_retrying("quiesce", None, lambda: status_of(workspace) == Status.RUNNING)
            held.enter_context(runtime.paused(spec))
        has_memory = runtime.copy(spec, snapshot_files.folder_of(snapshot))
        snapshot_files.copy_volumes(snapshot)
    if not snapshot.memory:
        snapshot.reason = "Disk only, as was asked."
        for file in machine_files(snapshot_files.folder_of(snapshot)):
            if file.name != "root.img":
                file.unlink()
    elif not has_memory:
        snapshot.memory, snapshot.reason = False, f"Disk only: {_why_no_memory(workspace)}."


def _why_no_memory(workspace: Workspace) -> str:
    if not workspace.capabilities.saves_memory:
        return f"the memory of a {workspace.runtime} cannot be saved"
    if status_of(workspace) == Status.OFF:
        return "the workspace had no processes"
    return "its memory could not be saved, as when a process holds a deleted file"


def _let_work(workspace: Workspace) -> None:
    try:
        set_up(workspace)
    except MachineError as error:
        log.warning("%s did not answer after a snapshot: %s", workspace.id, error)
        with changing(workspace) as change:
            change.revise()


def _flush(workspace: Workspace) -> None:
    """Get a running guest's writes into its disks.

    A guest that is not running flushed its disks when it was put away.
    """
    if workspace.slot is not None and status_of(workspace) == Status.RUNNING:
        with suppress(MachineError):  # then the copy is what a power cut would leave
            runtime_of(workspace).flush(spec_of(workspace, Mounts(workspace).all))


@contextmanager
def _reporting(snapshot: Snapshot) -> Iterator[None]:
    outcome = Snapshot.State.READY
    try:
        yield
    except (OperationalError, PlatformFault):
        raise  # the next sweep tries again
    except Exception as error:
        known = isinstance(error, MachineError | OSError)
        log.error("The snapshot %s failed: %s", snapshot.id, error, exc_info=not known)
        outcome, snapshot.memory = Snapshot.State.FAILED, False
        snapshot.reason = f"The copy failed. {error if known else 'The log of the worker has the cause.'}"
        snapshot_files.remove(snapshot)
    found = (False, snapshot.memory, snapshot.reason, snapshot_files.size_bytes(snapshot))
    with records.locked(snapshot):
        snapshot.due, snapshot.memory, snapshot.reason, snapshot.size_bytes = found
        if snapshot.state == Snapshot.State.CREATING:
            snapshot.state = outcome
        if snapshot.state == Snapshot.State.READY:
            replication.record(snapshot.archive_key)


def _marker(snapshot: Snapshot) -> Path:
    return settings.LAYOUT.pause_marker(str(snapshot.id))
