"""The one place where a workspace's state changes, together with its quota, its meter and its history."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.callers import Caller
from billing import metering, quota
from common import notices
from common.celery import wake
from common.errors import NotFound
from common.prepared import Prepared
from workspaces.lifecycle import clocks
from workspaces.lifecycle.states import AWAKE, DEADLINES_S, GONE, MOVES, OFF, PASSING, ROUTES, Memory, State
from workspaces.models import Event, Host, Workspace

ADVANCE = "workspaces.tasks.advance"
_RESTORABLE = OFF | {State.RUNNING, State.SUSPENDED}


def team_topic(team_id: UUID) -> str:
    """The topic of the notices that say that a team has new events."""
    return f"events:{team_id}"


class Change:
    """Changes to a locked workspace. `save` makes them count."""

    def __init__(self, workspace: Workspace, caller: Caller | None = None) -> None:
        self.workspace = workspace
        self.at: datetime | None = None
        """When the change really happened, if that was earlier. The meter goes by it."""
        self.wakes_worker = True
        self._wanted_before = workspace.wanted
        self._actor = caller.user.email if caller else ""
        self._events: list[Event] = []

    def require_present(self) -> None:
        if self.workspace.state in GONE:
            raise NotFound("This workspace has been deleted.")

    def want(self, state: str, reason: str = "", *, only_if_idle: bool = False, asked: bool = False) -> None:
        """Record the state that is wanted, and set out for it.

        A passing state runs to its end first, unless the wish is to delete. `asked` says that the workspace's
        team, or a timer that it set, wants this. No other suspend or stop counts toward deletion.
        """
        if self.workspace.state not in GONE:
            clocks.on_wish(self.workspace, state, asked=asked)
            self.workspace.wanted, self.workspace.only_if_idle = state, only_if_idle
            self.workspace.awaits_mib = 0
            self._set_out(reason)

    def restart(self, reason: str) -> None:
        """Boot again from the disks. A workspace that is off, or on its way there, stays so."""
        if self.workspace.state not in OFF and self.workspace.wanted != State.STOPPED:
            self.workspace.must_restart = True
            self.want(State.RUNNING, reason)

    def revise(self) -> None:
        """Have the guest apply its settings and mounts again, as soon as it runs."""
        self.workspace.revision += 1

    def arrive(self, state: str, reason: str = "", memory: str = "") -> None:
        self.move(state, reason, memory)
        self._set_out("")

    def fail(self, reason: str) -> None:
        workspace = self.workspace
        self.stay(reason)
        if workspace.state == State.UNARCHIVING:
            workspace.wanted = State.ARCHIVED
            self.move(State.ARCHIVED, reason, workspace.memory)
        elif workspace.state == State.ARCHIVING:
            self.arrive_asleep(reason, staying=True)
        else:
            workspace.wanted, workspace.must_restart = State.FAILED, False
            self.move(State.FAILED, reason)

    def arrive_asleep(self, reason: str, *, staying: bool = False) -> None:
        """Return to the state, suspended or stopped, that the workspace had before it set out for the archive."""
        workspace = self.workspace
        state = State.SUSPENDED if workspace.memory else State.STOPPED
        if staying and workspace.wanted == State.ARCHIVED:
            workspace.wanted = state
        self.arrive(state, reason, workspace.memory)

    def send(self, destination: Host, reason: str) -> None:
        """Move the workspace to another host, by way of the archive. There it goes on to its wanted state."""
        workspace = self.workspace
        workspace.destination = destination
        self.want(State.STOPPED if workspace.wanted == State.FAILED else workspace.wanted, reason)

    def stay(self, reason: str) -> None:
        """Give up the move to another host, and with it the drain, which would only try again."""
        workspace = self.workspace
        if workspace.destination_id:
            workspace.destination = None
            error = f"The workspace {workspace.id} could not move. {reason}"
            Host.objects.filter(pk=workspace.host_id, draining=True).update(draining=False, drain_error=error)

    def move(self, state: str, reason: str = "", memory: str = "") -> None:
        workspace = self.workspace
        if state not in MOVES[workspace.state]:
            raise RuntimeError(f"A workspace cannot move from {workspace.state} to {state}.")
        if state == State.STOPPING:
            workspace.must_restart = False
        if state == State.RUNNING and workspace.state not in (State.SUSPENDING, State.LOST):
            workspace.started_at = timezone.now()
        workspace.before_loss = workspace.state if state == State.LOST else ""
        if state in GONE:
            workspace.destination = None
            workspace.expires_at, workspace.env, workspace.services = None, {}, []
            workspace.delete_at = None
        workspace.state, workspace.reason, workspace.memory, workspace.hold = state, reason, memory, ""
        self.begin()

    def begin(self) -> None:
        """Start the clock of the present state, and record it."""
        workspace = self.workspace
        workspace.run += 1
        workspace.moved_at = timezone.now()
        limit_s = DEADLINES_S.get(workspace.state)
        workspace.deadline = workspace.moved_at + timedelta(seconds=limit_s) if limit_s else None
        self.note("state", workspace.reason)

    def note(self, kind: str, message: str) -> None:
        workspace = self.workspace
        event = Event(workspace=workspace, team_id=workspace.team_id, kind=kind, message=message, actor=self._actor)
        event.state, event.memory, event.created_at = workspace.state, workspace.memory, self.at or timezone.now()
        self._events.append(event)

    def save(self) -> None:
        workspace = self.workspace
        clocks.on_save(workspace, self._wanted_before)
        self._reserve()
        self._meter()
        workspace.save(force_insert=workspace._state.adding)
        Event.objects.bulk_create(self._events)
        notices.publish(workspace.topic, team_topic(workspace.team_id))
        if workspace.pending and self.wakes_worker:
            wake(ADVANCE, workspace.id, host=workspace.host.name)

    def _set_out(self, reason: str) -> None:
        workspace = self.workspace
        if workspace.wanted == State.DELETED:
            if workspace.state not in GONE:
                self.move(State.DELETING, reason)
        elif workspace.source_id and workspace.wanted == State.RUNNING and workspace.state in _RESTORABLE:
            self.move(State.STARTING, reason)
        elif workspace.state not in PASSING and workspace.state != State.LOST:
            workspace.must_restart &= workspace.state not in OFF
            goal = State.STOPPED if workspace.must_restart else workspace.wanted
            if passing := ROUTES.get((workspace.state, State.ARCHIVED if workspace.destination_id else goal)):
                self.move(passing, reason, workspace.memory if passing in (State.ARCHIVING, State.UNARCHIVING) else "")
            elif not workspace.destination_id:  # it is there, or it is off and was to be suspended
                workspace.wanted = workspace.state

    def _reserve(self) -> None:
        """Hold the quota that the workspace needs.

        A wish to run takes its quota when it is made, so no later step can be refused.
        """
        workspace = self.workspace
        if workspace.state in GONE:
            quota.release(workspace.id)
            return
        awake = (workspace.before_loss or workspace.state) in AWAKE or workspace.wanted == State.RUNNING
        claim = quota.Claim(
            workspaces=1,
            disk_gib=workspace.disk_gib,
            running_workspaces=int(awake),
            vcpu=workspace.cpu * awake,
            memory_mib=workspace.memory_mib * (awake or workspace.memory == Memory.RESIDENT),
            runtime=workspace.runtime,
        )
        quota.reserve(workspace.subject, claim)

    def _meter(self) -> None:
        workspace = self.workspace
        if workspace.started_at is None:  # a workspace that never ran is free
            return
        if workspace.state == State.LOST:
            metering.set_usage(workspace.subject, at=self.at)
            return
        running = workspace.state == State.RUNNING
        metering.set_usage(
            workspace.subject,
            vcpu=workspace.cpu * (running and not workspace.hold),
            memory_mib=workspace.memory_mib * (running or workspace.memory == Memory.RESIDENT),
            storage_gib=workspace.disk_gib * (workspace.state not in GONE),
            suspended=workspace.state == State.SUSPENDED,
            at=self.at,
        )


class Unchanged(Exception):
    """Raised inside `changing` to leave the workspace as it was."""


@Prepared
def _locked(workspace_id: UUID) -> QuerySet[Workspace]:
    return Workspace.objects.select_for_update(of=["self"], no_key=True).select_related("host").filter(pk=workspace_id)


@contextmanager
def changing(workspace: Workspace, caller: Caller | None = None) -> Iterator[Change]:
    """Lock the team and then the workspace, and save at the end. `change.workspace` is the row as it is now."""
    try:
        with transaction.atomic():
            quota.lock(workspace.team_id)
            change = Change(_locked.get(workspace.pk), caller)
            yield change
            change.save()
    except Unchanged:
        pass
