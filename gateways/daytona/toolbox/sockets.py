"""What the toolbox's WebSockets share: who opened one, and how it ends."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from accounts import revocation, sockets
from billing import throttle
from common.connection_limit import ConnectionLimit
from common.errors import RoostError
from common.input_limits import parse_query
from common.racing import first
from common.streams import Receive, Scope, Send
from gateways import conventions
from gateways.daytona.sandboxes import reach
from terminals.flow import InputBuffer
from workspaces.agent.guests import Guest

_ERROR_REPORT_TIMEOUT_S = 5
_MAX_REASON_BYTES = 123
_socket_limit = ConnectionLimit(256, "A sandbox has at most {} sockets. Close some.")


class Socket:
    """One WebSocket of the toolbox. Subclasses do their work in `serve`, which returns the close code."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self.route: dict[str, str] = scope["url_route"]["kwargs"]
        self.query = parse_query(scope["query_string"])
        self.subprotocols: list[str] = scope.get("subprotocols") or []
        self._send = send
        self._inbox = InputBuffer()

    async def serve(self, guest: Guest) -> int:
        raise NotImplementedError

    async def report(self, error: RoostError) -> None:
        """Send an error before closing, for protocols that can say more than fits in the close frame."""

    async def read(self) -> bytes:
        item = await self._inbox.get()
        assert isinstance(item, bytes)
        return item

    async def write(self, data: bytes) -> None:
        await self._send({"type": "websocket.send", "bytes": data})

    async def write_json(self, **message: object) -> None:
        await self._send({"type": "websocket.send", "text": json.dumps(message)})

    async def _listen(self, receive: Receive) -> int:
        while (message := await receive())["type"] != "websocket.disconnect":
            if message["type"] == "websocket.receive":
                await self._inbox.put(message.get("bytes") or (message.get("text") or "").encode())
        return 1000

    @classmethod
    def as_asgi(cls) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
        async def application(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                caller = await sockets.caller_of(scope)
                socket = cls(scope, send)
            except RoostError:
                return await send({"type": "websocket.close"})
            await send({"type": "websocket.accept", "subprotocol": next(iter(socket.subprotocols), None)})

            async def work() -> int:
                await throttle.check(caller)
                async with revocation.watching(caller):
                    guest = await reach(caller, socket.route["id"])
                    with _socket_limit.slot(guest.workspace.id):
                        return await socket.serve(guest)

            try:
                code, reason = await first(work(), socket._listen(receive)), ""
            except Exception as failure:
                error = conventions.as_roost_error(failure)
                with suppress(TimeoutError):  # a client that has stopped reading is closed all the same
                    await asyncio.wait_for(socket.report(error), _ERROR_REPORT_TIMEOUT_S)
                code, reason = 4000 + error.status, error.message.encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
            return await send({"type": "websocket.close", "code": code, "reason": reason})

        return application
