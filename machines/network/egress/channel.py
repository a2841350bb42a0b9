"""Byte streams over sockets, and copying between them."""

import asyncio
import socket
import struct
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from anyio import BrokenResourceError, EndOfStream
from anyio.abc import ByteStream

CHUNK_BYTES = 128 * 2**10
_LINGER_S = 2
BROKEN = (OSError, EndOfStream, BrokenResourceError)
"""How a peer's going away shows. TLS errors and timeouts are OSErrors too."""


class Channel(ByteStream):
    """A socket as a byte stream.

    It reads nothing ahead, so a slow receiver slows the sender. Bytes that were looked at can be put back.
    """

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        if connected.family != socket.AF_UNIX:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.socket = connected
        self._unread = b""
        self._sending = asyncio.Lock()  # TLS also sends while it receives

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    async def receive(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        await asyncio.sleep(0)  # a socket that is always ready would otherwise keep the loop to itself
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        while not data:
            try:
                if not (data := self.socket.recv(max_bytes)):
                    raise EndOfStream
            except BlockingIOError:
                await readable(self.socket)
        return data

    async def await_input(self) -> None:
        if not self._unread:
            await readable(self.socket)

    async def send(self, item: bytes) -> None:
        async with self._sending:
            await asyncio.get_running_loop().sock_sendall(self.socket, item)

    async def send_eof(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self.socket.close()

    async def finish(self) -> None:
        """Close after reading what the peer still sends.

        Closing with bytes unread would send a reset, which can overtake a last message.
        """
        await self.send_eof()
        with suppress(OSError):
            async with asyncio.timeout(_LINGER_S):
                while await read(self):
                    pass
        self.socket.close()

    def reset(self) -> None:
        """Close so that the peer sees an error, and cannot take what it has for the whole."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def is_quiet(self) -> bool:
        """Whether the peer has neither sent anything nor closed."""
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


async def readable(watched: socket.socket) -> None:
    """Wait until a socket can be read. Unlike the loop's own `sock_recv`, this loses nothing when cancelled."""
    loop, ready, fd = asyncio.get_running_loop(), asyncio.Event(), watched.fileno()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


async def read(stream: ByteStream) -> bytes:
    """Return the next bytes of a stream, or none at its end."""
    try:
        return await stream.receive(CHUNK_BYTES)
    except EndOfStream:
        return b""


async def race(*work: Coroutine[Any, Any, Any], until: str = asyncio.FIRST_COMPLETED) -> None:
    """Run side by side until one ends, then cancel the rest. Raises what the first to fail raised."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


async def tunnel(one: ByteStream, other: ByteStream) -> None:
    async def copy(source: ByteStream, target: ByteStream) -> None:
        while data := await read(source):
            await target.send(data)
        if not isinstance(target, Channel):
            raise EndOfStream  # TLS cannot be closed in one direction only
        await target.send_eof()

    await race(copy(one, other), copy(other, one), until=asyncio.FIRST_EXCEPTION)
