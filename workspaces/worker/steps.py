"""One function for each passing state. Any of them may run again after a crash at any point."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import OperationalError
from django.db.models import QuerySet

from common.prepared import Prepared
from machines import phases
from machines.errors import GuestUnreachable, MachineError
from machines.runtimes.base import Status
from workspaces import network
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import ARCHIVE_FAILED, Memory, State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Setup, Snapshot, Volume, Workspace
from workspaces.models.workspaces import PENDING
from workspaces.volumes import volumes
from workspaces.worker import archive_steps, replication, seeds, snapshot_steps, transfers, unpacking
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, set_up, spec_of, status_of
from workspaces.worker.mounts import Mounts
from workspaces.worker.reports import reporting

log = logging.getLogger(__name__)

_RETAKES = 2


@Prepared
def _pending(workspace_id: UUID, host_name: str) -> QuerySet[Workspace]:
    return Workspace.objects.filter(PENDING, pk=workspace_id, host__name=host_name).select_related("host")


def advance(workspace_id: UUID) -> None:
    """Take steps until the workspace has settled."""
    pending = partial(_pending.first, workspace_id, settings.ROOST_HOST_NAME)
    while True:
        with leased(workspace_id) as had:
            if not had:
                return
            while workspace := pending():
                _take_step(workspace)
        if not pending():  # a wake-up may have found the lease held, after the last look above
            return


def _take_step(workspace: Workspace) -> None:
    try:
        # A snapshot is of a workspace that has settled, unless it is about to lose its processes or its disks.
        last_chance = workspace.state in (State.STOPPING, State.DELETING) and workspace.wanted != State.RUNNING
        last_chance |= workspace.state == State.ARCHIVING
        if workspace.copying and (last_chance or not workspace.unsettled):
            snapshot_steps.take_due(workspace)
        else:
            _outlasting_the_relay(_STEPS[workspace.state], workspace)
    except OperationalError:
        raise  # the next sweep takes the step again
    except Exception as error:
        if workspace.state == State.DELETING:
            raise
        known = isinstance(error, MachineError)
        log.error("%s failed while %s: %s", workspace.id, workspace.state, error, exc_info=not known)
        _fail(workspace, str(error) if known else "Roost itself failed. The operator's log has the cause.")


def _outlasting_the_relay(step: Callable[[Workspace], None], workspace: Workspace) -> None:
    """A cut stream says nothing about the guest, so the step is taken again before it counts as failed."""
    for _ in range(_RETAKES):
        try:
            return step(workspace)
        except MachineError as error:
            if not isinstance(error.__cause__, GuestUnreachable) and not isinstance(error, GuestUnreachable):
                raise
            log.warning("Taking the step of %s again: %s", workspace.id, error)
        if not (current := Workspace.objects.select_related("host").filter(pk=workspace.pk, run=workspace.run).first()):
            return None
        workspace = current
    return step(workspace)


def _start(workspace: Workspace) -> None:
    phases.passed("queued")
    disk_only = unpacking.unpack(workspace, _taken(workspace.source)) if workspace.source else ""
    runtime, mounts = runtime_of(workspace), Mounts(workspace)
    is_new = not settings.LAYOUT.machine(str(workspace.id)).exists()
    if is_new and workspace.started_at:
        raise MachineError("Its disk is missing from this host. Ask the operator to restore it.")  # never a blank one
    if is_new:
        replication.fetch(f"images/{workspace.image_key}")
    if is_new and not mounts.all:
        seeds.create(workspace)
    runtime.create(spec_of(workspace))
    has_memory = workspace.state == State.RESUMING or status_of(workspace) != Status.OFF
    mounts.prepare(grow=not has_memory)
    if workspace.state == State.STARTING and mounts.before != mounts.after and not runtime.capabilities.live_volumes:
        has_memory = False  # what runs is this step's own first attempt, and volumes cannot be added to it later
    started = runtime.start(spec_of(workspace, mounts.before if has_memory else mounts.after))
    if is_new and started.memory_lost:
        seeds.discard(workspace)
    if has_memory:
        refusal = _apply(workspace, mounts)
    else:
        set_up(workspace)
        mounts.finish()
        refusal = ""
    phases.passed("set_up")
    with reporting(workspace) as change:
        _applied(change, workspace, refusal)
        had_processes = workspace.started_at or workspace.source_id  # nobody misses those of a spare that died
        if started.booted and had_processes and (disk_only or started.memory_lost or workspace.state == State.RESUMING):
            cause = disk_only or started.memory_lost or workspace.memory_lost or "Its memory was lost."
            change.workspace.memory_lost = f"{cause} It booted from its disks: files are kept, processes are not."
            change.note("memory_lost", change.workspace.memory_lost)
        else:
            change.workspace.memory_lost = ""
        change.arrive(State.RUNNING)
    phases.passed("recorded")


def _taken(snapshot: Snapshot) -> Snapshot:
    """A fork's child takes its parent's step if no other thread has, so that waiting children cannot starve it."""
    while snapshot.due and snapshot.workspace_id:
        advance(snapshot.workspace_id)
        with leased(snapshot.workspace_id, wait=True):
            snapshot.refresh_from_db()
    phases.passed("snapshot_taken")
    return snapshot


def _revise(workspace: Workspace) -> None:
    try:
        refusal = _apply(workspace, Mounts(workspace))
    except GuestUnreachable as error:  # no reason to end a guest that is only slow, or that is about to be rebooted
        refusal = str(error)
    with reporting(workspace) as change:
        _applied(change, workspace, refusal)


def _suspend(workspace: Workspace) -> None:
    runtime, refusal = runtime_of(workspace), None
    if status_of(workspace) == Status.RUNNING:
        if workspace.applied_revision < workspace.revision:
            with suppress(GuestUnreachable):
                refusal = _apply(workspace, Mounts(workspace))
        if not _quiesce(workspace):
            with reporting(workspace) as change:
                _keep_running(change, "")
            return
    spec = spec_of(workspace, Mounts(workspace).before)
    try:
        memory = Memory(runtime.suspend(spec))
    except MachineError as error:
        if (status := status_of(workspace)) == Status.RUNNING:
            set_up(workspace)
            with reporting(workspace) as change:
                _keep_running(change, f"Could not suspend. {error}")
            return
        if status != Status.OFF:
            raise
        runtime.stop(spec)  # it ended meanwhile, perhaps with its host, and will boot on its next use
        memory = Memory.LOST
    network.disconnect(workspace)
    with reporting(workspace) as change:
        if refusal is not None:
            _applied(change, workspace, refusal)
        change.workspace.memory_lost = ""
        change.arrive(State.SUSPENDED, workspace.reason, memory)


def _stop(workspace: Workspace) -> None:
    runtime_of(workspace).stop(spec_of(workspace, Mounts(workspace).all))
    network.disconnect(workspace)
    with reporting(workspace) as change:
        Mounts(workspace).finish()
        change.arrive(State.STOPPED, workspace.reason)
    Mounts(workspace).prepare(grow=True)


def _delete(workspace: Workspace) -> None:
    runtime, mounts = runtime_of(workspace), Mounts(workspace)
    if any(not each.deletes_volume for each in mounts.all):  # they live on, and must get what has not been flushed yet
        with suppress(MachineError):
            runtime.stop(spec_of(workspace, mounts.all))
    runtime.destroy(str(workspace.id))
    network.forget(workspace)
    transfers.forget(workspace)
    if workspace.source_id:
        unpacking.release(workspace)
    with reporting(workspace) as change:
        workspace.attachments.all().delete()
        for copy in (each.volume for each in mounts.all if each.deletes_volume and each.state != each.State.DETACHING):
            with volumes.locked(copy):
                if not copy.attachments.exists():
                    copy.state = Volume.State.DELETING
        workspace.leases.all().delete()
        Setup.objects.filter(workspace=workspace).delete()
        change.workspace.slot = None
        change.arrive(State.DELETED, workspace.reason)


def _fail(workspace: Workspace, reason: str) -> None:
    """A failed workspace holds no quota, so it keeps no process. Saved memory stays for the next start."""
    try:
        if workspace.state in (State.ARCHIVING, State.UNARCHIVING):
            reason = f"{ARCHIVE_FAILED} {reason}"
        elif status_of(workspace) != Status.SAVED:
            runtime_of(workspace).stop(spec_of(workspace, Mounts(workspace).all))
        network.disconnect(workspace)
    except (MachineError, OSError) as error:
        log.error("Could not stop the failed workspace %s: %s", workspace.id, error)
    with reporting(workspace) as change:
        change.fail(reason)


def _apply(workspace: Workspace, mounts: Mounts) -> str:
    """Bring a running guest up to the workspace's revision. Returns why a part was refused."""
    runtime = runtime_of(workspace)
    if runtime.capabilities.live_resize and workspace.applied_revision < workspace.revision:
        runtime.apply_limits(spec_of(workspace, mounts.before))
    set_up(workspace)
    return mounts.apply()


def _applied(change: Change, workspace: Workspace, refusal: str) -> None:
    change.workspace.applied_revision, change.workspace.change_error = workspace.revision, refusal
    if refusal:
        change.note("refused", refusal)


def _quiesce(workspace: Workspace) -> bool:
    """Have the guest flush its disks and turn work away. False if it has found work since it was seen idle."""
    args = {"if_idle_s": workspace.idle_timeout_s} if workspace.only_if_idle else {}
    try:
        answer = agent_of(workspace).insist("quiesce", args, lambda: status_of(workspace) == Status.RUNNING)
        return bool(answer.get("quiesced")) or not args
    except MachineError as error:
        # An interrupted suspend leaves the guest paused, and a hostile one must not stay awake by keeping silent.
        log.warning("Suspending %s without its agent's help: %s", workspace.id, error)
        return True


def _keep_running(change: Change, reason: str) -> None:
    if reason:
        change.stay(reason)
    if change.workspace.wanted in (State.SUSPENDED, State.ARCHIVED):
        change.workspace.wanted = State.RUNNING
    change.arrive(State.RUNNING, reason)


_STEPS: dict[str, Callable[[Workspace], None]] = {
    State.STARTING: _start,
    State.RESUMING: _start,
    State.RUNNING: _revise,
    State.SUSPENDING: _suspend,
    State.STOPPING: _stop,
    State.ARCHIVING: archive_steps.archive,
    State.UNARCHIVING: archive_steps.unarchive,
    State.DELETING: _delete,
}
