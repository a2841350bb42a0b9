"""Starting and stopping a workspace's timers as it falls asleep and wakes. `timers` and `deletion` act on them."""

from datetime import timedelta

from django.utils import timezone

from workspaces.lifecycle.states import ASLEEP, State
from workspaces.models import Workspace


def set_lifetime(workspace: Workspace, lifetime_s: int | None) -> None:
    workspace.expires_at = timezone.now() + timedelta(seconds=lifetime_s) if lifetime_s else None
    workspace.lifetime_from_wake = False


def set_retention(workspace: Workspace, name: str, seconds: int | None) -> None:
    """Set `delete_after_stop_s` or `delete_after_suspend_s`.

    On a workspace that sleeps already, the new time counts from now, so that it cannot be over when it is set.
    """
    is_new = seconds is not None and seconds != getattr(workspace, name)
    setattr(workspace, name, seconds)
    if is_new and name == workspace.retention_field and not workspace.delete_at:
        workspace.asleep_since = timezone.now()


def on_wish(workspace: Workspace, goal: str, *, asked: bool) -> None:
    """Start the count toward deletion if the team has asked for this sleep, and stop it if Roost imposes one."""
    if goal not in ASLEEP and (goal, workspace.wanted) != (State.ARCHIVED, State.RUNNING):
        return
    if not asked and not workspace.is_helper:
        if goal != workspace.wanted:
            workspace.asleep_since = None
    elif not workspace.delete_at and (goal != workspace.wanted or not workspace.asleep_since):
        workspace.asleep_since = timezone.now()
        if workspace.wake_lifetime_s:
            set_lifetime(workspace, None)


def on_save(workspace: Workspace, wanted_before: str) -> None:
    """End the count of a workspace that no longer sleeps, and give one that has been woken its lifetime."""
    if workspace.wanted not in (*ASLEEP, State.ARCHIVED):
        workspace.asleep_since = None
    woken = workspace.wanted == State.RUNNING != wanted_before
    if woken and workspace.wake_lifetime_s and not workspace.expires_at:
        set_lifetime(workspace, workspace.wake_lifetime_s)
        workspace.lifetime_from_wake = True
