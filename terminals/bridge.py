"""Joins one client to one terminal in a guest, and keeps them joined through suspends and restarts."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn, Protocol

from accounts.callers import Caller
from common import notices
from common.db import db
from common.errors import NotFound
from common.racing import first
from guest.wire import Message
from machines.relay.client import Stream
from terminals import protocol
from terminals.flow import InputBuffer, OutputWindow
from workspaces.agent.guests import RECONNECT_TIMEOUT_S, Guest, Interrupted
from workspaces.agent.replies import checked
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import GONE, State
from workspaces.models import Workspace

_GUEST_WINDOW_BYTES = 128 * 1024  # what is on its way must be drawn before Ctrl-C shows
_RETRY_S = 0.2


class Client(Protocol):
    async def show(self, output: bytes) -> None: ...

    async def tell(self, notice: Message) -> None: ...


class Bridge:
    def __init__(
        self,
        client: Client,
        caller: Caller,
        workspace: Workspace,
        options: protocol.Options,
        *,
        writable: bool,
        approve: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """`approve` gets the id of each terminal that is found, and may raise. Nothing passes until it returns."""
        self._approve = approve
        self.window = OutputWindow()
        self._client, self._caller, self._workspace, self._options = client, caller, workspace, options
        self._writable = writable
        self._input = InputBuffer()
        self._notices = notices.Subscription()
        self._wants_it_awake = options.wake and writable
        self._attached = asyncio.Event()
        self._interrupted_at: float | None = None
        self._last_status = ""

    async def type(self, keys: bytes) -> None:
        """Queue keys for the shell, waking a suspended workspace. Keys for a stopped one are dropped."""
        if not (keys and self._writable) or requests.is_off(self._workspace):
            return
        if not (self._attached.is_set() or self._wants_it_awake):
            self._wants_it_awake = True
            self._notices.wake()
        await self._input.put(keys)

    def resize(self, cols: int, rows: int) -> None:
        if self._writable:
            self._options.cols, self._options.rows = cols, rows
            self._input.put_size(cols, rows)

    async def run(self) -> int:
        """Relay the terminal until its shell exits, and return the exit code."""
        async with notices.subscribe(self._workspace.topic) as self._notices:
            while True:
                await self._wait_until_usable()
                try:
                    return await first(self._attach(), self._interrupt_on_state_change())
                except Interrupted:
                    self._interrupted_at = self._interrupted_at or time.monotonic()
                    if time.monotonic() - self._interrupted_at > RECONNECT_TIMEOUT_S:
                        raise
                    if self._is_usable:
                        await self._notices.wait(_RETRY_S)

    @property
    def _is_usable(self) -> bool:
        return self._workspace.state == State.RUNNING

    async def _reload(self) -> None:
        self._workspace = await db(Workspace.objects.select_related("host").get, pk=self._workspace.pk)

    async def _wait_until_usable(self) -> None:
        while True:
            await self._reload()
            workspace = self._workspace
            if self._is_usable:
                if self._interrupted_at:
                    await self._report_waiting("Reconnecting to the workspace…")
                return
            self._interrupted_at = None
            if workspace.state in GONE:
                raise NotFound("This workspace was deleted.")
            if requests.is_off(workspace):
                if not self._options.wait:
                    raise requests.not_running(workspace)
                self._input.clear()
                self._wants_it_awake = False
            elif self._wants_it_awake and workspace.wanted != State.RUNNING:
                await db(requests.wake, self._caller, workspace)
                continue
            await self._report_waiting(self._why_waiting())
            await self._notices.wait()

    def _why_waiting(self) -> str:
        workspace = self._workspace
        if workspace.pending:
            return f"{workspace.state.capitalize()}…"
        if requests.is_off(workspace):
            return f"{workspace.state.capitalize()}. The terminal opens when the workspace is started."
        return "Suspended. Press any key to wake it." if self._writable else "Suspended."

    async def _report_waiting(self, message: str) -> None:
        if message != self._last_status:
            self._last_status = message
            await self._client.tell({"type": "waiting", "state": self._workspace.state, "message": message})

    async def _interrupt_on_state_change(self) -> NoReturn:
        """Raise Interrupted when the workspace changes state.

        Detaching before the guest is saved means that later keys wait here, where they can wake it.
        """
        run = self._workspace.run
        while self._workspace.run == run:
            await self._notices.wait()
            await self._reload()
        raise Interrupted("The workspace has changed its state.")

    async def _attach(self) -> int:
        options = self._options
        args = options.model_dump(exclude={"wake", "wait", "ack"}) | {"read_only": not self._writable}
        if self._approve and options.cols and options.rows:  # sent as input, which waits for the approval
            self.resize(args.pop("cols"), args.pop("rows"))
        try:
            guest = Guest(self._caller, self._workspace)
            async with guest.open("terminals.attach", args, window_bytes=_GUEST_WINDOW_BYTES) as stream:
                return await first(self._pass_output(stream), self._pass_input(stream))
        finally:
            self._attached.clear()

    async def _pass_output(self, stream: Stream) -> int:
        options = self._options
        async for item in stream:
            if isinstance(item, bytes):
                if options.ack:
                    await self.window.spend(len(item))
                await self._client.show(item)
                options.offset = (options.offset or 0) + len(item)
                continue
            notice = checked(protocol.FromGuest, item).root
            if self._approve and isinstance(notice, protocol.Attached) and not self._attached.is_set():
                await self._approve(notice.shell_id)
            await self._client.tell(notice.model_dump())
            if isinstance(notice, protocol.Attached):
                options.shell, options.offset = notice.shell, notice.offset
                self._interrupted_at, self._last_status, self._wants_it_awake = None, "", False
                self._attached.set()
        return checked(protocol.Exit, await stream.result()).exit_code

    async def _pass_input(self, stream: Stream) -> NoReturn:
        await self._attached.wait()  # a guest that is about to be suspended refuses, and the keys would be lost
        while True:
            item = await self._input.get()
            await (stream.send(item) if isinstance(item, bytes) else stream.note(item))
