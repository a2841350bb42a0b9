"""Giving a running guest the settings, sizes and volumes that have changed. Each change raises the revision."""

from machines.errors import GuestUnreachable
from workspaces.lifecycle.transitions import Change
from workspaces.models import Workspace
from workspaces.worker.machine import is_frozen, runtime_of, set_up, spec_of
from workspaces.worker.mounts import Mounts
from workspaces.worker.reports import reporting


def revise(workspace: Workspace) -> None:
    """The step of a running workspace whose guest is behind its revision."""
    if is_frozen(workspace):
        raise GuestUnreachable("It is held while its host is short of disk or memory.")
    try:
        refusal = apply(workspace, Mounts(workspace))
    except GuestUnreachable as error:  # no reason to end a guest that is only slow, or that is about to be rebooted
        refusal = str(error)
    with reporting(workspace) as change:
        record(change, workspace, refusal)


def apply(workspace: Workspace, mounts: Mounts) -> str:
    """Bring a running guest up to the workspace's revision. Returns why a part was refused."""
    if workspace.capabilities.live_resize and workspace.applied_revision < workspace.revision:
        runtime_of(workspace).apply_limits(spec_of(workspace, mounts.before))
    set_up(workspace)
    return mounts.apply()


def record(change: Change, workspace: Workspace, refusal: str) -> None:
    """Note that the guest has the revision that `workspace` had when the step began."""
    change.workspace.applied_revision, change.workspace.change_error = workspace.revision, refusal
    if refusal:
        change.note("refused", refusal)
