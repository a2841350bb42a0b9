"""One WebSocket, message by message. A side that does not read holds up the other, so nothing piles up here."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, EXTERNAL_CLOSE_CODES, CloseCode, Frame, Opcode
from websockets.protocol import Event, State
from websockets.uri import parse_uri

from common import racing
from common.streams import Receive, Scope, Send
from machines.relay.client import Stream
from previews.proxy.exchange import BadGateway, end_to_end, target

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_WAITING_BYTES = 4096
HANDSHAKE_TIMEOUT_S = 60
CLOSE_TIMEOUT_S = 2


class _GuestSocket:
    """A WebSocket client over a guest's stream.

    The library's own asyncio client would buffer its answers to a guest's pings without limit.
    """

    def __init__(self, scope: Scope, upstream: Stream) -> None:
        offered = scope.get("subprotocols") or None
        self.protocol = ClientProtocol(parse_uri("ws://guest"), subprotocols=offered, max_size=MAX_MESSAGE_BYTES)
        self.events = self._events()
        self._upstream = upstream
        self._waiting = bytearray()
        self._sending = asyncio.Lock()

    async def handshake(self, scope: Scope) -> None:
        request = self.protocol.connect()
        request.path = target(scope).decode("latin-1")
        del request.headers["Host"]
        for name, value in end_to_end(scope["headers"]):
            if not name.startswith(b"sec-websocket-"):
                request.headers[name.title().decode()] = value.decode("latin-1")
        self.protocol.send_request(request)
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT_S):
                await self.flush()
                answered = await anext(self.events, None)
        except TimeoutError:
            answered = None
        if answered is None or self.protocol.handshake_exc:
            raise BadGateway("The program on this port did not accept the WebSocket.")

    async def flush(self) -> None:
        self._waiting += b"".join(self.protocol.data_to_send())
        if self._sending.locked() and len(self._waiting) < MAX_WAITING_BYTES:
            return  # a pong must not stop the reading: the guest may wait for that before it reads again
        async with self._sending:
            while data := bytes(self._waiting):
                self._waiting.clear()
                await self._upstream.send(data)

    async def _events(self) -> AsyncIterator[Event]:
        async for data in self._upstream:
            if isinstance(data, bytes):
                self.protocol.receive_data(data)
                await self.flush()
                for event in self.protocol.events_received():
                    yield event
                if self.protocol.close_rcvd or self.protocol.parser_exc or self.protocol.handshake_exc:
                    return


async def forward(scope: Scope, receive: Receive, send: Send, upstream: Stream) -> None:
    guest = _GuestSocket(scope, upstream)
    await guest.handshake(scope)
    await send({"type": "websocket.accept", "subprotocol": guest.protocol.subprotocol})
    await racing.first(_to_client(guest, send), _to_guest(guest, receive))


async def _to_guest(guest: _GuestSocket, receive: Receive) -> None:
    while (message := await receive())["type"] != "websocket.disconnect":
        if message["type"] == "websocket.receive" and guest.protocol.state is State.OPEN:
            if message.get("text") is None:
                guest.protocol.send_binary(message["bytes"])
            else:
                guest.protocol.send_text(message["text"].encode())
            await guest.flush()
    if guest.protocol.state is State.OPEN:
        guest.protocol.send_close(_sendable(message.get("code"), CloseCode.GOING_AWAY))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                await guest.flush()
                await asyncio.Event().wait()  # the guest's answer ends the other direction, and this one with it


async def _to_client(guest: _GuestSocket, send: Send) -> None:
    message, is_text = bytearray(), False
    async for frame in guest.events:
        if not isinstance(frame, Frame) or frame.opcode not in DATA_OPCODES:
            continue
        if frame.opcode is not Opcode.CONT:
            message, is_text = bytearray(), frame.opcode is Opcode.TEXT
        message += frame.data
        if frame.fin:
            content = {"text": message.decode(errors="replace")} if is_text else {"bytes": bytes(message)}
            await send({"type": "websocket.send", **content})
    close = guest.protocol.close_rcvd or guest.protocol.close_sent
    if close is None:
        raise BadGateway("The program on this port dropped the connection.")
    await send({"type": "websocket.close", "code": _sendable(close.code, 1000), "reason": close.reason})


def _sendable(code: int | None, otherwise: int) -> int:
    """Return `code` if a close frame may carry it, else `otherwise`. Some codes only describe what happened."""
    return int(code if code and (code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000) else otherwise)
