"""The way from a request to a workspace's agent: access is checked, and a suspended workspace is woken."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import TypeVar
from uuid import UUID

from django.conf import settings

from accounts import callers
from accounts.callers import Caller
from accounts.scopes import Scope
from common import clients
from common.db import db
from common.errors import Conflict, Forbidden, Invalid, NotFound, RoostError, TooLarge, Unavailable
from guest.wire import WINDOW_BYTES, Message
from machines.errors import GuestError, GuestUnreachable
from machines.relay.client import TIMEOUT_S, Agent, Stream
from workspaces import access
from workspaces.lifecycle import requests, waiting
from workspaces.lifecycle.states import GONE, State
from workspaces.models import Workspace

T = TypeVar("T")

RECONNECT_TIMEOUT_S = 30
"""How long a running workspace may stay out of reach, as while the relay restarts."""


class Held(Unavailable):
    """The workspace is kept still until its host has room again."""

    code = "workspace_held"


_ERRORS: dict[str, tuple[type[RoostError], str]] = {
    "ENOENT": (NotFound, "file_not_found"),
    "ESRCH": (NotFound, "not_found"),
    "EACCES": (Forbidden, "permission_denied"),
    "EPERM": (Forbidden, "permission_denied"),
    "EROFS": (Forbidden, "read_only"),
    "EEXIST": (Conflict, "already_exists"),
    "ENOTEMPTY": (Conflict, "not_empty"),
    "ENOSPC": (Conflict, "disk_full"),
    "EBUSY": (Conflict, "busy"),
    "EISDIR": (Invalid, "is_a_folder"),
    "ENOTDIR": (Invalid, "not_a_folder"),
    "EINVAL": (Invalid, "invalid_request"),
    "ENAMETOOLONG": (Invalid, "invalid_request"),
    "ELOOP": (Invalid, "invalid_request"),
    "E2BIG": (TooLarge, "too_large"),
    "EFBIG": (TooLarge, "too_large"),
    "EMSGSIZE": (TooLarge, "too_large"),
    "ETIMEDOUT": (Conflict, "timeout"),
    "EPROTO": (Unavailable, "agent_failed"),
    "internal": (Unavailable, "agent_failed"),
    "held": (Held, Held.code),
    "lost": (Unavailable, "lost"),
    "conflict": (Conflict, "idempotency_conflict"),
    "id_reused": (Conflict, "idempotency_conflict"),
    "bad_cwd": (Invalid, "bad_cwd"),
    "unknown_user": (Invalid, "unknown_user"),
    "unknown_command": (NotFound, "unknown_command"),
    "unknown_session": (NotFound, "unknown_session"),
    "unknown_terminal": (NotFound, "unknown_terminal"),
    "unknown_context": (NotFound, "unknown_context"),
}


_read_ahead: ContextVar[dict[tuple[UUID, UUID | str], Workspace]] = ContextVar("read_ahead")


class Interrupted(Unavailable):
    """The connection to the agent was lost, to a suspend for instance. To go on, call `Guest.reconnect`."""

    code = "workspace_unreachable"


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except GuestUnreachable as error:
        raise Interrupted(str(error), retry_after_s=1) from error
    except GuestError as error:
        kind, code = _ERRORS.get(error.code, (Conflict, error.code.lower()))
        raise kind(str(error), code=code) from error


def agent_of(workspace: Workspace, agent_id: str = "") -> Agent:
    """Return the client of a workspace's agent, or with `agent_id` of another agent on the same host."""
    return Agent(settings.LAYOUT, agent_id or str(workspace.id), str(workspace.host_id))


class Guest:
    def __init__(self, caller: Caller | None, workspace: Workspace) -> None:
        """Pass no caller only if access has been checked in another way, such as by a signed link."""
        clients.identify(workspace.team_id, by_credential=False)
        self.caller = caller
        self.workspace = workspace
        self._interrupted_at = self._reconnected_at = -float("inf")

    @property
    def agent(self) -> Agent:
        return agent_of(self.workspace)

    async def call(self, op: str, args: Message | None = None, timeout_s: float | None = TIMEOUT_S) -> Message:
        """Call the agent, retrying if interrupted. `op` must be safe to repeat: use `open` for one that is not."""
        return await self.retrying(lambda: self.agent.call(op, args, timeout_s))

    @asynccontextmanager
    async def open(
        self, op: str, args: Message | None = None, *, window_bytes: int = WINDOW_BYTES
    ) -> AsyncIterator[Stream]:
        with translated():
            async with self.agent.open(op, args, window_bytes=window_bytes) as stream:
                yield stream

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Run `attempt` until it is not cut off, waking the workspace if a suspend was the cause."""
        deadline = None
        while True:
            try:
                with translated():
                    return await attempt()
            except Interrupted:
                if deadline and time.monotonic() > deadline:
                    raise
                await self.reconnect(wake=True)
                deadline = deadline or time.monotonic() + RECONNECT_TIMEOUT_S

    async def wake(self) -> None:
        workspace = self.workspace
        while workspace.state != State.RUNNING:
            asked = await db(requests.wake, self.caller, workspace)
            workspace = await waiting.carried_out(asked)
        if workspace.is_frozen:
            raise Held(f"The workspace is held. {workspace.hold_reason}", retry_after_s=5)
        self.workspace = workspace

    async def reconnect(self, *, wake: bool = False) -> None:
        """After `Interrupted`: return once it is worth trying again, or raise if it never will be.

        Unless told to wake it, this waits for as long as the workspace sleeps, so an open stream undoes no suspend.
        """
        now = time.monotonic()
        if now - self._reconnected_at > 5:
            self._interrupted_at = now
        before = self.workspace.run
        self.workspace = await db(Workspace.objects.select_related("host").get, pk=self.workspace.pk)
        if not wake:
            self.workspace = await waiting.until(self.workspace, _runs_or_never_will, float("inf"))
        await self.wake()
        if self.workspace.run != before:
            self._interrupted_at = time.monotonic()
        elif now - self._interrupted_at > RECONNECT_TIMEOUT_S:
            raise Interrupted(f"The workspace has not answered for {RECONNECT_TIMEOUT_S} s.", retry_after_s=5)
        else:
            await asyncio.sleep(0.1)
        self._reconnected_at = time.monotonic()


def _runs_or_never_will(workspace: Workspace) -> bool:
    return workspace.state == State.RUNNING or workspace.state in GONE or requests.is_off(workspace)


async def identify(token: str, reference: str) -> Caller:
    """Read a key and, for this request's next `reach`, a workspace. A second trip to a thread would slow an exec."""

    def read() -> Caller:
        caller = callers.from_token(token)
        if workspace := access.with_id(caller.team.id, reference):
            found[caller.team.id, reference] = workspace
        return caller

    _read_ahead.set(found := dict[tuple[UUID, UUID | str], Workspace]())
    return await db(read)


async def reach(caller: Caller, reference: UUID | str, scope: Scope = "use", *, kind: type[Guest] = Guest) -> Guest:
    """Check access to a workspace, wake it, and return its guest."""
    if workspace := _read_ahead.get({}).pop((caller.team.id, reference), None):
        caller.require(scope, workspace.id)
    guest = kind(caller, workspace or await db(access.workspace, caller, reference, scope))
    await guest.wake()
    return guest
