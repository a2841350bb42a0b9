"""Asking for a workspace to be suspended, resumed, stopped, started or deleted."""

from typing import Literal

from accounts import audit
from accounts.callers import Caller
from billing import budgets
from common.errors import Conflict, NotFound
from workspaces.hosts import backlog, capacity, moves, offers
from workspaces.lifecycle import clocks
from workspaces.lifecycle.states import AWAKE, OFF, Memory, State
from workspaces.lifecycle.transitions import Change, changing
from workspaces.models import Workspace

Action = Literal["suspend", "resume", "stop", "start", "archive", "delete"]

GOALS: dict[str, State] = {
    "suspend": State.SUSPENDED,
    "resume": State.RUNNING,
    "stop": State.STOPPED,
    "start": State.RUNNING,
    "archive": State.ARCHIVED,
    "delete": State.DELETED,
}


def request(caller: Caller, workspace: Workspace, action: Action) -> Workspace:
    """Record the state that the caller wants, and return at once. Asking for what already holds is no error."""
    if workspace.team_id != caller.team.id:
        raise NotFound("Your team has no such workspace.")
    caller.require("write", workspace.id)
    return _request(caller, workspace, action, "", asked=True)


def force(caller: Caller, workspace: Workspace, action: Action) -> Workspace:
    """Do as `request` does, for an admin, on any team's workspace."""
    caller.require("admin")
    return _request(caller, workspace, action, f"A Roost admin asked to {action} it.", asked=False)


def wake(caller: Caller | None, workspace: Workspace) -> Workspace:
    """Wake a workspace for a use whose right the caller has checked. A stopped workspace stays stopped."""
    with changing(workspace, caller) as change:
        change.require_present()
        if is_off(change.workspace):
            budgets.refuse_if_spent(workspace.team_id, workspace.key_id)  # or it is told to start, which is refused too
            raise not_running(change.workspace)
        run(change, "Woken by use.")
    return change.workspace


def wake_for_lifetime(caller: Caller | None, workspace: Workspace) -> Workspace:
    """Do as `wake` does, for a workspace that is meant to be woken by use: `on_expiry` ends its `wake_lifetime_s`."""
    with changing(wake(caller, workspace), caller) as change:
        clocks.set_lifetime(change.workspace, change.workspace.wake_lifetime_s)
    return change.workspace


def run(change: Change, reason: str = "") -> None:
    workspace = change.workspace
    moves.require_reachable(change)
    if workspace.wanted != State.RUNNING:
        offers.require_allowed(workspace)
        capacity.require_writable(workspace.host)
        if workspace.state not in AWAKE and workspace.memory != Memory.RESIDENT:
            capacity.require_room(workspace.host, workspace.memory_mib, at_once_mib=workspace.awaits_mib)
    budgets.refuse_if_spent(workspace.team_id, workspace.key_id)
    keep(change)
    change.want(State.RUNNING, reason)


def keep(change: Change) -> None:
    """Call off a scheduled deletion."""
    if change.workspace.delete_at:
        change.workspace.delete_at = None
        change.note("deletion", "It will no longer be deleted.")


def is_off(workspace: Workspace) -> bool:
    """Whether it has no processes, or is about to have none, and nobody has asked it to start."""
    return workspace.wanted in OFF


def not_running(workspace: Workspace) -> Conflict:
    why = f" {workspace.reason}" if workspace.reason else ""
    return Conflict(f"The workspace is {workspace.wanted}.{why} Start it first.", code="not_running")


def _request(caller: Caller, workspace: Workspace, action: Action, reason: str, *, asked: bool) -> Workspace:
    with changing(workspace, caller) as change:
        current, goal = change.workspace, GOALS[action]
        if action != "delete":
            change.require_present()
            moves.require_reachable(change)
        if action in ("suspend", "resume") and is_off(current):
            message = f"A workspace that is {current.wanted} has no memory to {action}. Start it instead."
            raise Conflict(message, code="illegal_state")
        if goal != current.wanted:
            if goal == State.ARCHIVED:
                backlog.require_room(current.team_id)
            audit.record(caller, f"workspace.{action}", current.name, team=current.team, id=current.id)
        if goal != State.RUNNING:
            change.want(goal, reason, asked=asked)
        elif current.wanted != State.RUNNING:
            run(change, reason)
    return change.workspace
