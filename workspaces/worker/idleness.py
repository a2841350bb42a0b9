"""Suspending workspaces that have nothing to do."""

from workspaces.agent import keep_awake
from workspaces.agent.guests import agent_of
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Workspace

_ANSWER_TIMEOUT_S = 5
_RETRY_S = 60


def suspend_if_idle(workspace: Workspace) -> float:
    """Suspend a workspace that has been idle for its timeout. Returns how many seconds to wait before asking again."""
    timeout_s = workspace.idle_timeout_s
    activity = keep_awake.Activity.model_validate(
        agent_of(workspace).call_blocking("activity", timeout_s=_ANSWER_TIMEOUT_S)
    )
    if activity.busy:
        return timeout_s
    if activity.idle_s < timeout_s:
        return timeout_s - activity.idle_s
    with changing(workspace) as change:
        if change.workspace.run != workspace.run or keep_awake.held(workspace).exists():
            raise Unchanged
        change.want(State.SUSPENDED, f"Idle for {timeout_s} s.", only_if_idle=True, asked=True)
    return _RETRY_S if workspace.reason else 1  # the last suspend failed
