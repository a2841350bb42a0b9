"""The terminal's WebSocket, for a team's members and for holders of a share link."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.db import OperationalError
from pydantic import ValidationError

from accounts import revocation, sockets
from accounts.callers import Caller
from accounts.pages.forms import parse
from billing import throttle
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import RoostError, Unavailable
from common.input_limits import bounded_json, parse_query
from common.racing import first
from guest.wire import Message
from terminals import protocol, shares
from terminals.bridge import Bridge
from workspaces import access
from workspaces.models import Workspace

MAX_SOCKETS_PER_WORKSPACE = 64
TRY_AGAIN_LATER = 1013

_sockets = ConnectionLimit(MAX_SOCKETS_PER_WORKSPACE, "A workspace has at most {} terminal sockets. Close some.")


class TerminalSocket(AsyncWebsocketConsumer):
    """Serves one terminal. A subclass says who may connect, and anyone else is refused at the handshake."""

    caller: Caller
    workspace: Workspace
    writable: bool
    approve: Callable[[str], Awaitable[None]] | None = None
    _bridge: Bridge | None = None

    async def admit(self, **route: Any) -> dict[str, Any]:
        """Set the three attributes above or raise, and return the options that the client cannot choose."""
        raise NotImplementedError

    def guards(self) -> list[Coroutine[Any, Any, Any]]:
        """Return coroutines that run beside the terminal. Each raises when the socket must close."""
        return []

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._admitted = asyncio.Event()
        await first(super().__call__(scope, receive, send), self._serve())

    async def dispatch(self, message: Any) -> None:
        # Channels' own version visits a shared thread for each message, to close database connections.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        try:
            fixed = await self.admit(**self.scope["url_route"]["kwargs"])
        except (RoostError, OperationalError):
            return await self.close()
        await self.accept()
        try:
            options = parse(protocol.Options, **parse_query(self.scope["query_string"]) | fixed)
        except RoostError as error:
            return await self._refuse(error)
        self._bridge = Bridge(self, self.caller, self.workspace, options, writable=self.writable, approve=self.approve)
        return self._admitted.set()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if self._bridge is None:
            return None
        if text_data is None:
            return await self._bridge.type(bytes_data or b"")
        try:
            message = protocol.FromClient.model_validate_json(bounded_json(text_data)).root
        except (ValidationError, RoostError):
            # Not fatal: a window dragged to an impossible size should not end the terminal.
            advice = f"Send keys as binary frames, and as text only ack, ping or a resize to 1-{protocol.MAX_CELLS}."
            return await self.tell({"type": "ignored", "message": advice})
        if isinstance(message, protocol.Ack):
            return self._bridge.window.acknowledge(message.bytes)
        if isinstance(message, protocol.Resize):
            return self._bridge.resize(message.cols, message.rows)
        return await self.tell({"type": "pong"})

    async def show(self, output: bytes) -> None:
        await self.send(bytes_data=output)

    async def tell(self, notice: Message) -> None:
        await self.send(text_data=json.dumps(notice))

    async def _serve(self) -> None:
        await self._admitted.wait()
        assert self._bridge
        try:
            with _sockets.slot(self.workspace.id):
                async with revocation.watching(self.caller):
                    code = await first(self._bridge.run(), *self.guards())
        except RoostError as error:
            await self._refuse(error)
        except OperationalError:
            await self._refuse(Unavailable("Roost's database does not answer. Try again."))
        else:
            await self.tell({"type": "exit", "code": code})
            await self.close(1000, f"The shell exited with code {code}.")

    async def _refuse(self, error: RoostError) -> None:
        with suppress(TimeoutError):  # a client that has stopped reading is closed all the same
            async with asyncio.timeout(1):
                await self.tell({"type": "error", **error.as_json()})
        await self.close(TRY_AGAIN_LATER if isinstance(error, Unavailable) else 4000 + error.status, error.message)


class MemberSocket(TerminalSocket):
    async def admit(self, **route: Any) -> dict[str, Any]:
        reference = route["workspace"]
        self.caller = await sockets.caller_of(self.scope, await db(access.team_of, reference))
        if self.caller.key:
            await throttle.check(self.caller)
        self.workspace = await db(access.workspace, self.caller, reference)
        self.writable = "use" in self.caller.scopes
        return {"name": route["name"]}


class SharedSocket(TerminalSocket):
    """Acts as the member who made the link, in one terminal that exists already."""

    async def admit(self, **route: Any) -> dict[str, Any]:
        self._share = await db(shares.find, route["token"])
        self.caller, self.workspace, self.writable = self._share.sharer, self._share.workspace, self._share.writable
        self.approve = lambda shell_id: db(shares.require_its_terminal, self._share, shell_id)
        return {"name": self._share.terminal, "create": False}

    def guards(self) -> list[Coroutine[Any, Any, Any]]:
        return [shares.raise_when_ended(self._share)]
