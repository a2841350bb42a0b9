"""One of a workspace's terminals on this one. It comes back after a dropped connection, as the browser's does."""

import asyncio
from contextlib import suppress
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from common.racing import first
from roost.client import sockets
from roost.client.server import Json, Refused, Server, route

_ACK_EVERY_BYTES = 2**15
_RETRY_S = 1
_SILENCE_S = 10
_PASSING = ("unreachable", "unavailable", "workspace_unreachable", "bad_reply")
_CLEAR = b"\x1bc"
# What a full-screen program may have left on: the alternate screen, the mouse, bracketed paste, a hidden cursor.
_RESTORE = b"\x1b[?1047l\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[?25h\x1b[m"


class _Escape:
    """Finds `~.` at the start of a line, where `~~` stands for one tilde."""

    def __init__(self) -> None:
        self.found = self._held = False
        self._at_start = True

    def filter(self, keys: bytes) -> bytes:
        passed = bytearray()
        for key in (keys[index : index + 1] for index in range(len(keys))):
            if self._held and key == b".":
                self.found = True
                break
            if self._held and key != b"~":
                passed += b"~"
            self._held = self._at_start and key == b"~"
            self._at_start = key == b"\r"
            if not self._held:
                passed += key
        return bytes(passed)


class _Attachment:
    def __init__(self, server: Server, workspace: str, name: str) -> None:
        self._server, self._workspace, self._name = server, workspace, name
        self._socket: ClientConnection | None = None
        self._attached = False
        self._tried = asyncio.Event()

    async def run(self) -> int:
        return await first(self._stay_connected(), self._pass_input())

    async def _stay_connected(self) -> int:
        while True:
            again = {"wake": False, "create": False} if self._attached else {}
            path = f"{route('terminals', self._name)}?{urlencode(sockets.size() | again)}"
            try:
                async with sockets.opened(self._server, self._workspace, path) as self._socket:
                    self._tried.set()
                    return await self._pass_output(self._socket)
            except Refused as error:
                if not self._attached or error.code not in _PASSING:
                    raise
                if self._socket:
                    sockets.write(b"\r\nroost: connection lost, reconnecting. Enter ~ . gives up.\r\n", "stderr")
            self._socket = None
            await asyncio.sleep(_RETRY_S)

    async def _pass_output(self, socket: ClientConnection) -> int:
        unacknowledged = 0
        while True:
            if isinstance(item := await self._receive(socket), bytes):
                sockets.write(item)
                if (unacknowledged := unacknowledged + len(item)) >= _ACK_EVERY_BYTES:
                    with suppress(ConnectionClosed):  # what came before the close is still to be read
                        await sockets.tell(socket, "ack", bytes=unacknowledged)
                    unacknowledged = 0
            elif item["type"] == "attached":
                if self._attached and not item["resumed"]:
                    sockets.write(_CLEAR)
                self._attached = True
            elif item["type"] == "exit":
                return item["code"]

    async def _receive(self, socket: ClientConnection) -> bytes | Json:
        """The system can take many minutes to notice that its network has gone."""
        for _ in range(3):
            with suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_S):
                    return await sockets.receive(socket)
            await sockets.tell(socket, "ping")
        raise self._server.unreachable("it has fallen silent")

    async def _pass_input(self) -> int:
        """Keys pressed during an outage are dropped: they would arrive long after the screen they were meant for."""
        await self._tried.wait()
        queue, escape = sockets.read_input(resizes=True), _Escape()
        while not escape.found and (item := await queue.get()):
            keys = escape.filter(item) if isinstance(item, bytes) else b""
            with suppress(ConnectionClosed):
                if self._socket and keys:
                    await self._socket.send(keys)
                elif self._socket and isinstance(item, dict):
                    await sockets.tell(self._socket, "resize", **item)
        sockets.write(_RESTORE + b"\r\nroost: the terminal goes on running.\r\n")
        return 0


def attach(server: Server, workspace: str, name: str) -> int:
    """Returns the shell's exit code, or 0 if it was left running."""
    with sockets.raw():
        return asyncio.run(_Attachment(server, workspace, name).run())
