"""A sandbox's life. Its timeout is the workspace's lifetime, which is lifted while it is paused."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from accounts.callers import Caller
from accounts.scopes import Scope
from billing import quota
from common.db import db
from common.errors import Conflict, NotFound, RoostError
from gateways.conventions import Json
from gateways.e2b.models import Sandbox
from gateways.e2b.wire import Gone
from workspaces.agent.guests import Guest
from workspaces.lifecycle import creation, requests, timers, updates, waiting
from workspaces.lifecycle.states import GONE, State
from workspaces.models import Workspace
from workspaces.schemas import WorkspacePatch

DEFAULT_TIMEOUT_S = 300
START_ALLOWANCE_S = 600
"""Added to the timeout until the sandbox runs, so that a slow start does not use it up."""


def uuid_of(id: UUID | str) -> UUID:
    """Parse a sandbox's id. Text that is not an id gives one that matches nothing."""
    try:
        return UUID(str(id))
    except ValueError:
        return UUID(int=0)


def lookup(id: UUID | str) -> Sandbox | None:
    """Find a sandbox in any team. One that has just passed its timeout is expired now, ahead of the next sweep."""
    sandbox = Sandbox.objects.select_related("workspace__host").filter(pk=uuid_of(id)).first()
    if sandbox and sandbox.workspace.expires_at and sandbox.workspace.expires_at <= timezone.now():
        timers.expire(sandbox.workspace)
        sandbox.workspace.refresh_from_db()
    return sandbox if sandbox and sandbox.workspace.state not in GONE else None


def find(caller: Caller, id: str, scope: Scope = "read") -> Sandbox:
    sandbox = lookup(id)
    if sandbox is None or sandbox.workspace.team_id != caller.team.id:
        raise NotFound(f"The sandbox {id[:70]} was not found.")
    caller.require(scope, sandbox.pk)
    return sandbox


def is_paused(workspace: Workspace) -> bool:
    return workspace.wanted != State.RUNNING


def timers_for(timeout_s: int, retention_s: int | None) -> Json:
    """Translate a new sandbox's timeout and paused retention into its workspace's timers."""
    return {"lifetime_s": timeout_s + START_ALLOWANCE_S, "wake_lifetime_s": max(timeout_s, 1)} | retention(retention_s)


def retention(seconds: int | None) -> Json:
    """Translate a paused retention, which counts whether or not the pause keeps memory."""
    return {"delete_after_suspend_s": seconds, "delete_after_stop_s": seconds}


@contextmanager
def locked(sandbox: Sandbox) -> Iterator[Workspace]:
    """Lock the sandbox's team, and yield its workspace as it is now.

    State and timeout must change together: a paused sandbox that kept a timeout would be killed by it.
    """
    with transaction.atomic():
        quota.lock(sandbox.workspace.team_id)
        sandbox.workspace.refresh_from_db()
        yield sandbox.workspace


def set_timeout(caller: Caller, sandbox: Sandbox, timeout_s: int, *, only_extend: bool = False) -> None:
    with locked(sandbox) as workspace:
        if is_paused(workspace):
            raise NotFound("The sandbox is paused. Connect to it, which resumes it.")
        ends_at = workspace.expires_at
        if not only_extend or (ends_at and ends_at < timezone.now() + timedelta(seconds=timeout_s)):
            sandbox.workspace = updates.update(caller, workspace, WorkspacePatch(lifetime_s=max(timeout_s, 1)))


@asynccontextmanager
async def launching(caller: Caller, sandbox: Sandbox, timeout_s: int) -> AsyncIterator[None]:
    """Wait for a new sandbox to run, then run the block, then start its timeout.

    If the start or the block fails, the create is undone. A repeated create changes nothing in a sandbox that has run.
    """
    made = sandbox.workspace
    has_run = made.started_at is not None
    try:
        sandbox.workspace = await waiting.carried_out(made)
        yield
    except RoostError:
        await db(creation.undo, caller, made)
        raise
    if not has_run:
        await db(set_timeout, caller, sandbox, timeout_s)


async def pause(caller: Caller, sandbox: Sandbox, *, keep_memory: bool) -> None:
    def ask() -> Workspace:
        with locked(sandbox) as workspace:
            if is_paused(workspace):
                raise Conflict("The sandbox is paused already.")
            updates.update(caller, workspace, WorkspacePatch(lifetime_s=None))
            return requests.request(caller, workspace, "suspend" if keep_memory else "stop")

    await waiting.carried_out(await db(ask))


async def resume(caller: Caller, sandbox: Sandbox, timeout_s: int, *, keep_memory: bool, **size: Any) -> None:
    def ask() -> Workspace:
        with locked(sandbox) as workspace:
            requests.request(caller, workspace, "start")
            return updates.update(caller, workspace, WorkspacePatch(lifetime_s=timeout_s + START_ALLOWANCE_S, **size))

    if not keep_memory:
        await waiting.carried_out(await db(requests.request, caller, sandbox.workspace, "stop"))
    try:
        await waiting.carried_out(await db(ask))
    except RoostError as error:
        if error.code in ("workspace_failed", "archive_failed"):
            await db(updates.update, caller, sandbox.workspace, WorkspacePatch(lifetime_s=None))
        raise
    await db(set_timeout, caller, sandbox, timeout_s)


class SandboxGuest(Guest):
    """A guest that follows E2B's rules: use does not wake a paused sandbox, and a pause ends its streams."""

    async def wake(self) -> None:
        if self.workspace.state != State.RUNNING and not is_paused(self.workspace):
            self.workspace = await waiting.settled(self.workspace)
        if is_paused(self.workspace):
            raise Gone

    async def reconnect(self, *, wake: bool = False) -> None:
        await super().reconnect(wake=True)


async def reach(caller: Caller | None, sandbox: Sandbox) -> Guest:
    def auto_resume() -> Workspace:
        with locked(sandbox) as workspace:
            return requests.wake_for_lifetime(caller, workspace) if is_paused(workspace) else workspace

    if sandbox.auto_resume and sandbox.workspace.wanted in (State.SUSPENDED, State.ARCHIVED):
        sandbox.workspace = await db(auto_resume)
    guest = SandboxGuest(caller, sandbox.workspace)
    await guest.wake()
    return guest
