"""Changing a workspace's settings and size."""

from collections.abc import Iterable

from accounts import audit
from accounts.callers import Caller
from common.errors import Conflict, Invalid
from workspaces import names, network
from workspaces.hosts import capacity, moves
from workspaces.lifecycle import clocks, requests
from workspaces.lifecycle.states import OFF, State
from workspaces.lifecycle.transitions import Change, changing
from workspaces.models import Workspace
from workspaces.schemas import WorkspacePatch


def update(caller: Caller, workspace: Workspace, patch: WorkspacePatch) -> Workspace:
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        given = patch.model_dump(exclude_unset=True)
        for name in ("env", "labels", "idle_timeout_s", "on_idle", "on_expiry"):
            if given.get(name) is not None:
                setattr(workspace, name, given[name])
        if patch.name is not None:
            names.give(workspace, patch.name)
        if patch.network is not None:
            workspace.network = network.clean(caller, workspace.runtime, patch.network, workspace.network)
            moves.join_private_network(change)
        for name in given.keys() & {"archive_after_s", "wake_lifetime_s"}:
            setattr(workspace, name, given[name])
        for name in given.keys() & {"delete_after_stop_s", "delete_after_suspend_s"}:
            clocks.set_retention(workspace, name, given[name])
        if patch.on_expiry:
            workspace.lifetime_from_wake = False
        if "lifetime_s" in patch.model_fields_set:
            clocks.set_lifetime(workspace, patch.lifetime_s)
        if patch.model_fields_set & {"name", "env", "network"}:
            change.revise()
        _resize(change, patch)
        audit.record(caller, "workspace.change", workspace.name, id=workspace.id, fields=sorted(patch.model_fields_set))
    return workspace


def refresh(workspaces: Iterable[Workspace]) -> None:
    """Have these apply their settings again: now if they run, else when they next do."""
    for workspace in workspaces:
        with changing(workspace) as change:
            change.revise()


def put_into_force(change: Change, what: str, *, live: bool, may_restart: bool) -> None:
    """Get a change of hardware into the guest. Saved memory only fits the hardware that it was saved with."""
    workspace = change.workspace
    moves.require_reachable(change)
    require_no_copy(workspace, what)
    change.revise()
    if workspace.state == State.FAILED:  # it may still have saved memory
        change.want(State.STOPPED, f"Stopped to {what}.")
    if requests.is_off(workspace):
        if not live and workspace.state not in (*OFF, State.STOPPING):  # a start may yet call the stop off
            workspace.must_restart = True
        return
    if not live and not may_restart:
        advice = ", or stop it first" if workspace.delete_after_stop_s is None else ""
        raise Conflict(
            f"A {workspace.runtime} workspace must restart to {what}. That ends its processes and keeps its files. "
            f"Ask again with restart=true{advice}.",
            code="restart_required",
        )
    if workspace.wanted != State.RUNNING:
        requests.run(change, f"Woken to {what}.")
    if not live:
        change.restart(f"Restarting to {what}.")


def require_no_copy(workspace: Workspace, what: str) -> None:
    if workspace.copying:
        message = f"A snapshot or a fork of the workspace is being made. Wait a moment to {what}."
        raise Conflict(message, code="snapshot_in_progress", retry_after_s=1)


def _resize(change: Change, patch: WorkspacePatch) -> None:
    workspace = change.workspace
    sizes = patch.model_dump(include={"cpu", "memory_mib", "disk_gib"}, exclude_none=True)
    sizes = {name: size for name, size in sizes.items() if size != getattr(workspace, name)}
    if not sizes:
        return
    if sizes.get("disk_gib", workspace.disk_gib) < workspace.disk_gib:
        message = f"disk_gib: a disk cannot be made smaller than its {workspace.disk_gib} GiB, as files could be lost."
        raise Invalid(message, code="cannot_shrink")
    # Less memory than is in use would kill processes unasked.
    keeps_memory = sizes.get("memory_mib", workspace.memory_mib) >= workspace.memory_mib
    live = workspace.capabilities.live_resize and keeps_memory and "disk_gib" not in sizes
    for name, size in sizes.items():
        setattr(workspace, name, size)
    capacity.require_fits(workspace.host, workspace.cpu, workspace.memory_mib)
    change.note("resize", f"{workspace.cpu} vCPU, {workspace.memory_mib} MiB memory, {workspace.disk_gib} GiB disk")
    put_into_force(change, "take a new size", live=live, may_restart=patch.restart)
