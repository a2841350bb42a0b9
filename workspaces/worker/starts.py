"""The step that makes a workspace run, with one function for each kind of start.

The kind follows from what is on the host, so a start that a crash has interrupted goes on from where it was.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from django.conf import settings

from machines import phases
from machines.errors import MachineError
from machines.runtimes.base import Status
from workspaces.hosts import offers
from workspaces.lifecycle.states import State
from workspaces.models import Workspace
from workspaces.worker import replication, revisions, seeds, unpacking
from workspaces.worker.machine import runtime_of, set_up, spec_of, status_of
from workspaces.worker.mounts import Mounts
from workspaces.worker.reports import reporting


@dataclass(frozen=True)
class _Outcome:
    booted: bool
    memory_lost: str = ""
    """Why it has none of the processes that its user expects."""
    refusal: str = ""
    """Why the guest did not take a change of its volumes."""


def start(workspace: Workspace) -> None:
    if refusal := offers.downgrade_refusal(workspace):  # no request comes before the start that follows a power cut
        raise MachineError(refusal)
    outcome = _kind_of(workspace)(workspace)
    phases.passed("set_up")
    with reporting(workspace) as change:
        revisions.record(change, workspace, outcome.refusal)
        change.workspace.memory_lost = ""
        had_processes = workspace.started_at or workspace.source_id  # nobody misses those of a spare that died
        if outcome.booted and outcome.memory_lost and had_processes:
            told = f"{outcome.memory_lost} It booted from its disks: files are kept, processes are not."
            change.workspace.memory_lost = told
            change.note("memory_lost", told)
        change.arrive(State.RUNNING)
    phases.passed("recorded")


def _kind_of(workspace: Workspace) -> Callable[[Workspace], _Outcome]:
    if workspace.source_id:
        return _from_snapshot
    if not settings.LAYOUT.machine(str(workspace.id)).exists():
        return _from_image
    return _resume if workspace.state == State.RESUMING else _from_own_files


def _from_snapshot(workspace: Workspace) -> _Outcome:
    """Restore a snapshot: over the workspace's own disks, or as a new workspace such as a fork's child."""
    assert workspace.source is not None
    disk_only = unpacking.unpack(workspace, workspace.source)
    outcome = _from_own_files(workspace)
    return replace(outcome, memory_lost=disk_only or outcome.memory_lost)


def _from_image(workspace: Workspace) -> _Outcome:
    """Make a new workspace's disk, from a seed that has already booted if there is one."""
    if workspace.started_at:  # never a blank disk in the place of one that had files
        raise MachineError("Its disk is missing from this host. Ask the operator to restore it.")
    replication.fetch(f"images/{workspace.image_key}")
    mounts = Mounts(workspace)
    if mounts.all:
        runtime_of(workspace).create(spec_of(workspace))
    else:
        seeds.create(workspace)
    outcome = _from_own_files(workspace, mounts)
    if outcome.memory_lost:
        seeds.discard(workspace)
    return outcome


def _resume(workspace: Workspace) -> _Outcome:
    """Wake a suspended workspace."""
    outcome = _continue(workspace, Mounts(workspace))
    return replace(outcome, memory_lost=outcome.memory_lost or workspace.memory_lost or "Its memory was lost.")


def _from_own_files(workspace: Workspace, mounts: Mounts | None = None) -> _Outcome:
    """Take over the guest that is there, such as a pool's spare or a seed's copy, or else boot one."""
    mounts = mounts or Mounts(workspace)
    if status_of(workspace) == Status.OFF:
        mounts.prepare(grow=True)
        return _boot(workspace, mounts)
    if mounts.before != mounts.after and not workspace.capabilities.live_volumes:
        mounts.prepare(grow=False)  # what runs is this step's own first attempt, which may have them mounted
        return _boot(workspace, mounts)
    return _continue(workspace, mounts)


def _boot(workspace: Workspace, mounts: Mounts) -> _Outcome:
    """Start a guest from its disks, with the volumes that it is to have."""
    started = runtime_of(workspace).start(spec_of(workspace, mounts.after))
    set_up(workspace)
    mounts.finish()
    return _Outcome(started.booted, started.memory_lost)


def _continue(workspace: Workspace, mounts: Mounts) -> _Outcome:
    """Let a guest go on with the volumes that it had, and then give it what has changed since."""
    mounts.prepare(grow=False)
    started = runtime_of(workspace).start(spec_of(workspace, mounts.before))
    return _Outcome(started.booted, started.memory_lost, revisions.apply(workspace, mounts))
