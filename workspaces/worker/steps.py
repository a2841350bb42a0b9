"""One function for each passing state. Any of them may run again after a crash at any point."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import OperationalError
from django.db.models import QuerySet

from common.prepared import Prepared
from machines import phases
from machines.errors import GuestUnreachable, MachineError, PlatformFault
from machines.runtimes.base import Status
from workspaces import network
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import ARCHIVE_FAILED, Memory, State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Setup, Volume, Workspace
from workspaces.models.workspaces import PENDING
from workspaces.snapshots import undo
from workspaces.volumes import volumes
from workspaces.worker import archive_steps, revisions, snapshot_steps, starts, transfers, unpacking
from workspaces.worker.lease import leased
from workspaces.worker.machine import is_frozen, runtime_of, set_up, spec_of, status_of
from workspaces.worker.mounts import Mounts
from workspaces.worker.reports import reporting

log = logging.getLogger(__name__)

_PAUSE_S = 0.2


@Prepared
def _pending(workspace_id: UUID, host_name: str) -> QuerySet[Workspace]:
    return Workspace.objects.filter(PENDING, pk=workspace_id, host__name=host_name).select_related("host")


def pending_here(workspace_id: UUID) -> Workspace | None:
    return _pending.first(workspace_id, settings.ROOST_HOST_NAME)


def advance(workspace_id: UUID, until: Callable[[Workspace], bool] = lambda _: False) -> bool:
    """Take steps until the workspace has settled. Return False if one has met a fault of the platform.

    Such a step holds no thread while it waits: the host's watch asks for it again each second, until its deadline.
    If `until` holds before a step, that step is left to the caller.
    """
    pending = partial(pending_here, workspace_id)
    while True:
        with leased(workspace_id) as had:
            if not had:
                return True
            while workspace := pending():
                if until(workspace):
                    return True
                if not _take_step(workspace):
                    time.sleep(_PAUSE_S)  # for callers that ask again at once
                    return False
        if not pending():  # a wake-up may have found the lease held, after the last look above
            return True


def _take_step(workspace: Workspace) -> bool:
    """Take one step, and return False if it has to be taken again later."""
    try:
        # A snapshot is of a workspace that has settled, unless it is about to lose its processes or its disks.
        last_chance = workspace.state in (State.STOPPING, State.DELETING) and workspace.wanted != State.RUNNING
        last_chance |= workspace.state == State.ARCHIVING
        if workspace.copying and (last_chance or not workspace.unsettled):
            snapshot_steps.take_due(workspace)
        else:
            _STEPS[workspace.state](workspace)
    except OperationalError:
        raise  # the next sweep takes the step again
    except Exception as error:
        if _is_transient(error) or is_frozen(workspace):  # a guest that the host has frozen cannot answer
            _note_waiting(workspace, error)
            return False
        if workspace.state == State.DELETING:
            raise
        known = isinstance(error, MachineError)
        log.error("%s failed while %s: %s", workspace.id, workspace.state, error, exc_info=not known)
        _fail(workspace, str(error) if known else "Roost itself failed. The operator's log has the cause.")
    return True


def _is_transient(error: Exception) -> bool:
    """Whether a failure says nothing about the guest. One that has ended shows as such in the next attempt."""
    return isinstance(error, PlatformFault | GuestUnreachable) or isinstance(error.__cause__, GuestUnreachable)


def _note_waiting(workspace: Workspace, cause: Exception) -> None:
    """Tell the workspace's history why its step takes long, once for each step."""
    log.warning("The step of %s will be taken again: %s", workspace.id, cause)
    if workspace.events.order_by("-id").values_list("kind", flat=True).first() != "waiting":
        with reporting(workspace) as change:
            change.note("waiting", f"{cause} Roost keeps trying.")


def _start(workspace: Workspace) -> None:
    """Start it, once the snapshot that it starts from has been taken.

    A fork's child takes its parent's step if no other thread has, so that waiting children cannot starve it.
    """
    phases.passed("queued")
    if snapshot := workspace.source:
        while snapshot.due and snapshot.workspace_id:
            if not advance(snapshot.workspace_id, until=_has_only_archiving_left):
                raise PlatformFault("The workspace that it is copied from has to wait.")
            with leased(snapshot.workspace_id, wait=True):
                snapshot.refresh_from_db()
        phases.passed("snapshot_taken")
    starts.start(workspace)


def _has_only_archiving_left(parent: Workspace) -> bool:
    """Whether a parent's next step may take hours, and is nothing that its children need."""
    return parent.state == State.ARCHIVING and not parent.copying


def _suspend(workspace: Workspace) -> None:
    runtime, refusal = runtime_of(workspace), None
    if status_of(workspace) == Status.RUNNING and not is_frozen(workspace):
        if workspace.applied_revision < workspace.revision:
            with suppress(GuestUnreachable):
                refusal = revisions.apply(workspace, Mounts(workspace))
        if not _quiesce(workspace):
            with reporting(workspace) as change:
                _keep_running(change, "")
            return
    spec = spec_of(workspace, Mounts(workspace).before)
    try:
        memory = Memory(runtime.suspend(spec))
    except MachineError as error:
        if (status := status_of(workspace)) == Status.RUNNING:
            if not (frozen := is_frozen(workspace)):
                set_up(workspace)
            with reporting(workspace) as change:
                if frozen:  # it may have been quiesced, and can only be told otherwise once it is let go
                    change.revise()
                _keep_running(change, f"Could not suspend. {error}")
            return
        if status != Status.OFF:
            raise
        runtime.stop(spec)  # it ended meanwhile, perhaps with its host, and will boot on its next use
        memory = Memory.LOST
    network.disconnect(workspace)
    with reporting(workspace) as change:
        if refusal is not None:
            revisions.record(change, workspace, refusal)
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
        undo.call_off(change.workspace)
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
    """Stop the guest and record the failure.

    A failed workspace holds no quota, so it keeps no process. Saved memory stays for the next start.
    """
    try:
        if workspace.state in (State.ARCHIVING, State.UNARCHIVING):
            reason = f"{ARCHIVE_FAILED} {reason}"
        elif status_of(workspace) != Status.SAVED:
            runtime_of(workspace).stop(spec_of(workspace, Mounts(workspace).all))
        network.disconnect(workspace)
    except (MachineError, PlatformFault, OSError) as error:  # `orphans` ends it later
        log.error("Could not stop the failed workspace %s: %s", workspace.id, error)
    with reporting(workspace) as change:
        change.fail(reason)


def _quiesce(workspace: Workspace) -> bool:
    """Have the guest flush its disks and turn work away. False if it has found work since it was seen idle."""
    args = {"if_idle_s": workspace.idle_timeout_s} if workspace.only_if_idle else {}
    try:
        answer = agent_of(workspace).call_retrying("quiesce", args, lambda: status_of(workspace) == Status.RUNNING)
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
    State.RUNNING: revisions.revise,
    State.SUSPENDING: _suspend,
    State.STOPPING: _stop,
    State.ARCHIVING: archive_steps.archive,
    State.UNARCHIVING: archive_steps.unarchive,
    State.DELETING: _delete,
}
