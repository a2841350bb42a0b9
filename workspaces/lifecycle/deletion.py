"""Deleting later: on a schedule that can be undone, and by a workspace's timers.

A scheduled deletion overrides the timers, and starting the workspace calls it off. A timer that the team had no
chance to stop deletes nothing: it schedules a deletion.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from common.sweeps import guarded
from workspaces.hosts import loss
from workspaces.lifecycle import clocks, requests
from workspaces.lifecycle.states import ASLEEP, Memory, State
from workspaces.lifecycle.transitions import Change, Unchanged, changing
from workspaces.models import Workspace
from workspaces.models.workspaces import PRESENT, RETAINED, TO_BE_STOPPED


def schedule(caller: Caller, workspace: Workspace) -> Workspace:
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        if workspace.delete_at is None:
            _schedule(change)
            audit.record(caller, "workspace.schedule_delete", workspace.name, id=workspace.id)
        if workspace.wanted in (State.RUNNING, State.SUSPENDED):
            change.want(State.STOPPED)
    return workspace


def undo(caller: Caller, workspace: Workspace) -> Workspace:
    """Call off a scheduled deletion. The workspace stays stopped, so no quota or budget can stand in the way."""
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        if change.workspace.delete_at:
            audit.record(caller, "workspace.undo_delete", workspace.name, id=workspace.id)
        requests.keep(change)
    return change.workspace


def promise_to_keep(workspace: Workspace, what: str = "files") -> str:
    """Stop the count toward deletion of a locked workspace that Roost interrupts, and say for how long it is kept."""
    if workspace.is_helper:
        return "Its volume is kept."
    workspace.asleep_since, until = None, workspace.delete_at
    if not until and workspace.expires_at and workspace.expiry_action == "delete":
        until = workspace.expires_at + _undo_period() * bool(workspace.started_at)
    return f"Its {what} are kept until {_in_words(until)}." if until else f"Its {what} are kept."


def sweep() -> None:
    now, second = timezone.now(), timedelta(seconds=1)
    stopped = Q(state=State.STOPPED) | Q(state=State.ARCHIVED, memory="")
    due = stopped & Q(asleep_since__lte=now - F("delete_after_stop_s") * second)
    due |= ~stopped & ~TO_BE_STOPPED & Q(asleep_since__lte=now - F("delete_after_suspend_s") * second)
    for workspace in Workspace.objects.filter(loss.answering(), RETAINED, due, state__in=[*ASLEEP, State.ARCHIVED]):
        with guarded(workspace), changing(workspace) as change:
            if not (until := change.workspace.retained_until) or until > now:
                raise Unchanged
            carry_out(change, until, f"It was to be kept for {change.workspace.retention_s} s once asleep.")
    for workspace in Workspace.objects.filter(loss.answering(), delete_at__lte=now):
        with guarded(workspace), changing(workspace) as change:
            if not (until := change.workspace.delete_at) or until > now:
                raise Unchanged
            carry_out(change, until, "The time to undo its deletion is over.")


def carry_out(change: Change, due_at: datetime, reason: str) -> None:
    """Delete a workspace whose time is up, unless it ran out while Roost or the host was down."""
    workspace = change.workspace
    if loss.was_down(workspace.host, due_at) and not workspace.is_helper:
        put_off(change, "Its time ran out while its host was out of reach.")
    else:
        change.want(State.DELETED, reason)


def put_off(change: Change, reason: str) -> None:
    """Schedule a deletion in place of the one that is due. A lifetime that is over still ends its processes."""
    workspace = change.workspace
    is_over = workspace.expires_at and workspace.expires_at <= timezone.now() and workspace.expiry_action == "delete"
    _schedule(change, reason)
    if is_over and (workspace.wanted == State.RUNNING or workspace.memory == Memory.RESIDENT):
        change.want(State.STOPPED, "Its lifetime is over.")


def put_off_all(reason: str) -> None:
    """Give the whole undo period to every workspace that would be deleted before its end."""
    until = timezone.now() + _undo_period()
    for workspace in Workspace.objects.filter(PRESENT, RETAINED | Q(delete_at__lt=until) | Q(expires_at__lt=until)):
        with changing(workspace) as change:
            current = change.workspace
            expires_at = current.expires_at if current.expiry_action == "delete" else None
            dates = filter(None, (current.delete_at, current.retained_until, expires_at))
            if current.is_helper or min(dates, default=until) >= until:
                raise Unchanged
            change.wakes_worker = False
            put_off(change, reason)


def _schedule(change: Change, reason: str = "") -> None:
    """Set `delete_at`, and end the timers that delete, so that calling the deletion off keeps the workspace."""
    workspace = change.workspace
    workspace.delete_at, workspace.asleep_since = timezone.now() + _undo_period(), None
    if workspace.expiry_action == "delete":
        clocks.set_lifetime(workspace, None)
    change.note("deletion", f"{reason} It will be deleted on {_in_words(workspace.delete_at)}.".strip())


def _undo_period() -> timedelta:
    return timedelta(seconds=settings.UNDO_DELETE_S)


def _in_words(moment: datetime) -> str:
    return f"{moment:%d %b %Y at %H:%M} UTC"
