"""WebSockets that carry a command's streams or a TCP connection. docs/reference/terminals.md describes their frames."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from accounts import revocation, sockets
from billing import throttle
from common.api import Input
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import Conflict, Invalid, RoostError
from common.input_limits import bounded_json, parse_query
from common.racing import first
from common.streams import Receive, Scope, Send
from guest.wire import Message
from terminals import piping
from terminals.flow import InputBuffer
from workspaces import access
from workspaces.agent.commands.schemas import Channel, CommandIn, Size
from workspaces.agent.fields import Timeout
from workspaces.agent.guests import Guest
from workspaces.lifecycle.states import State

M = TypeVar("M", bound=BaseModel)

_REQUEST_TIMEOUT_S = 30

_sockets = ConnectionLimit(256, "A workspace has at most {} command and port sockets. Close some.")


class Request(CommandIn):
    timeout_s: Timeout | None = None
    pty: Size | None = None


class Note(Input):
    type: Literal["end", "resize"]
    cols: int = Field(80, ge=1, le=1000)
    rows: int = Field(24, ge=1, le=1000)


def _parse(shape: type[M], text: str | None) -> M:
    try:
        return shape.model_validate_json(bounded_json(text or ""))
    except ValidationError as error:
        problem = error.errors()[0]
        raise Invalid(f"{'.'.join(map(str, problem['loc'])) or 'message'}: {problem['msg']}") from None


class Socket:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._input = InputBuffer()
        self._channel: Channel = "stdout"

    async def listen(self) -> None:
        """Queue the client's messages until it has gone."""
        while (message := await self._receive())["type"] != "websocket.disconnect":
            if message["type"] == "websocket.receive":
                text = message.get("text")
                await self._input.put(message["bytes"] if text is None else {"text": text})

    async def request(self) -> Request:
        with suppress(TimeoutError):
            if isinstance(item := await asyncio.wait_for(self._input.get(), _REQUEST_TIMEOUT_S), dict):
                return _parse(Request, item["text"])
        raise Invalid(f"Send the command as JSON in a first text frame, within {_REQUEST_TIMEOUT_S} s.")

    async def __aiter__(self) -> AsyncIterator[bytes | Message]:
        while True:
            if isinstance(item := await self._input.get(), bytes):
                yield item
            elif (note := _parse(Note, item["text"])).type == "end":
                return
            else:
                yield {"cols": note.cols, "rows": note.rows}

    async def write(self, data: bytes, channel: Channel = "stdout") -> None:
        if channel != self._channel:
            self._channel = channel
            await self.tell({"type": channel})
        await self._send({"type": "websocket.send", "bytes": data})

    async def end(self) -> None:
        await self.tell({"type": "end"})

    async def tell(self, notice: Message) -> None:
        await self._send({"type": "websocket.send", "text": json.dumps(notice)})


async def command(scope: Scope, receive: Receive, send: Send) -> None:
    async def run(guest: Guest, socket: Socket) -> None:
        wanted = await socket.request()
        await guest.wake()
        ended = await piping.run(guest, wanted.model_dump() | {"stdin": wanted.stdin_bytes}, socket)
        await socket.tell({"type": "exit", "code": ended.exit_code, "reason": ended.reason, "message": ended.message})

    await _serve(scope, receive, send, run)


async def port(scope: Scope, receive: Receive, send: Send) -> None:
    async def forward(guest: Guest, socket: Socket) -> None:
        if parse_query(scope["query_string"]).get("wake") == "false" and guest.workspace.state != State.RUNNING:
            raise Conflict(f"The workspace is {guest.workspace.state}.", code="not_running")
        await guest.wake()
        async with piping.connect(guest, {"port": scope["url_route"]["kwargs"]["port"]}) as (stream, _):
            await piping.forward(stream, socket)

    await _serve(scope, receive, send, forward)


async def _serve(scope: Scope, receive: Receive, send: Send, job: Callable[[Guest, Socket], Awaitable[None]]) -> None:
    try:
        caller = await sockets.caller_of(scope)
        workspace = await db(access.workspace, caller, scope["url_route"]["kwargs"]["workspace"])
    except RoostError:
        return await send({"type": "websocket.close"})
    await send({"type": "websocket.accept"})
    socket = Socket(receive, send)

    async def work() -> None:
        caller.require("use", workspace.id)
        await throttle.check(caller)
        with _sockets.slot(workspace.id):
            async with revocation.watching(caller):
                await job(Guest(caller, workspace), socket)

    try:
        await first(work(), socket.listen())
    except RoostError as error:
        with suppress(TimeoutError):  # a client that has stopped reading is closed all the same
            await asyncio.wait_for(socket.tell({"type": "error", **error.as_json()}), 5)
        return await send({"type": "websocket.close", "code": 4000 + error.status, "reason": error.message})
    return await send({"type": "websocket.close", "code": 1000})
