"""A workspace's steps into the archive and out of it. Either may run again after a crash at any point."""

from contextlib import suppress

from machines.errors import MachineError
from machines.runtimes.base import Status
from workspaces.hosts import moves
from workspaces.lifecycle.states import Memory, State
from workspaces.models import Workspace
from workspaces.worker import transfers
from workspaces.worker.machine import runtime_of, spec_of, status_of
from workspaces.worker.mounts import Mounts
from workspaces.worker.reports import reporting


def is_called_off(workspace: Workspace) -> bool:
    """Whether a workspace was woken before its turn at the archive came, and so need not go there and back."""
    return workspace.wanted == State.RUNNING and not (workspace.destination_id or workspace.in_archive)


def archive(workspace: Workspace) -> None:
    if is_called_off(workspace):
        with reporting(workspace) as change:
            change.arrive_asleep("")
        return
    runtime, status = runtime_of(workspace), status_of(workspace)
    memory = Memory.SAVED if status == Status.SAVED else workspace.memory and Memory.LOST
    transfers.require_archive(workspace)  # before any process is ended for it
    if status != Status.SAVED:
        runtime.stop(spec_of(workspace, Mounts(workspace).all))
    transfers.save_machine(workspace)
    with reporting(workspace) as change:
        if memory == Memory.LOST and workspace.memory == Memory.RESIDENT:
            change.workspace.memory_lost = "Its memory was held in place, and could not leave its host."
            change.note("memory_lost", change.workspace.memory_lost)
        change.arrive(State.ARCHIVED, workspace.reason, memory)
        moves.hand_over(change)
    if change.workspace is not workspace:  # not overtaken, so the archive's copy is now the one that counts
        runtime.destroy(str(workspace.id))


def unarchive(workspace: Workspace) -> None:
    transfers.require_copy(workspace)
    runtime_of(workspace).destroy(str(workspace.id))  # what an earlier stay or attempt has left
    transfers.load_machine(workspace)
    for attachment in Mounts(workspace).after:
        transfers.await_volume(attachment.volume)
    with reporting(workspace) as change:
        change.arrive_asleep("")
    if change.workspace is not workspace:
        with suppress(MachineError):  # then the copy goes when the workspace is deleted
            transfers.forget(workspace)
