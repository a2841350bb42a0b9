"""Deleting with time to think again: the workspace stops now, and goes later. Starting it also takes that back."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from common.sweeps import guarded
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Workspace


def schedule(caller: Caller, workspace: Workspace) -> Workspace:
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        if workspace.delete_at is None:
            workspace.delete_at = timezone.now() + timedelta(seconds=settings.UNDO_DELETE_S)
            change.note("deletion", f"It will be deleted on {workspace.delete_at:%d %b %Y at %H:%M} UTC.")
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


def sweep() -> None:
    for workspace in Workspace.objects.filter(delete_at__lte=timezone.now()):
        with guarded(workspace), changing(workspace) as change:
            if change.workspace.delete_at != workspace.delete_at:
                raise Unchanged
            change.want(State.DELETED, "The time to undo its deletion is over.")
