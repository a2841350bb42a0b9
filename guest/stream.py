"""One end of a stream, with its credit windows. The agent and the host both use it."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Self

from guest import wire
from guest.wire import Kind, Message, WireError

# Charged for each frame on top of its bytes, so that a window also bounds the number of tiny ones.
_FRAME_COST = 64


class Stream:
    """A two-way flow of items, each bytes or a dict for a note. They arrive in the order sent."""

    def __init__(self, write: Callable[[int, bytes], None], window_bytes: int = wire.WINDOW_BYTES) -> None:
        self._write = write
        self._window = window_bytes
        self._credit = window_bytes
        self._allowed = window_bytes
        self._consumed = 0
        self._inbox: deque[tuple[int, bytes]] = deque()
        self._ended = False
        self._outcome: Message | Exception | None = None
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._closed = asyncio.Event()

    @property
    def closed(self) -> bool:
        return self._outcome is not None

    async def send(self, data: bytes) -> None:
        """Send bytes, waiting while the other side is not reading. What is sent after its result is dropped."""
        sent = 0
        while sent < len(data) and await self.writable():
            chunk = data[sent : sent + min(wire.CHUNK_BYTES, self._window // 2)]
            self._spend(Kind.DATA, chunk)
            sent += len(chunk)

    async def note(self, message: Message) -> None:
        payload = wire.pack(message)
        if await self.writable():
            self._spend(Kind.NOTE, payload)

    async def end(self) -> None:
        """Say that nothing more will be sent."""
        if not self.closed:
            self._write(Kind.END, b"")

    async def writable(self) -> bool:
        """Wait for credit. False once the other side has given its result."""
        while self._credit <= 0 and not self.closed:
            self._writable.clear()
            await self._writable.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return not self.closed

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes | Message:
        while not self._inbox:
            if isinstance(self._outcome, Exception):
                raise self._outcome
            if self._ended or self.closed:
                raise StopAsyncIteration
            self._readable.clear()
            await self._readable.wait()
        kind, payload = self._inbox.popleft()
        self._consumed += len(payload) + _FRAME_COST
        if self._consumed >= self._window // 4 and not self.closed:
            self._write(Kind.CREDIT, self._consumed.to_bytes(4))
            self._allowed += self._consumed
            self._consumed = 0
        return payload if kind == Kind.DATA else wire.unpack(payload)

    async def result(self) -> Message:
        """Wait for the end, dropping any items that have not been read."""
        async for _ in self:
            pass
        await self._closed.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome or {}

    def receive(self, kind: int, payload: bytes) -> None:
        """Take a frame other than the first and the last."""
        if kind == Kind.CREDIT:
            self._credit = min(self._credit + int.from_bytes(payload[:4]), self._window)
            self._writable.set()
        elif kind == Kind.END:
            self._ended = True
            self._readable.set()
        elif kind in (Kind.DATA, Kind.NOTE):
            if self._allowed <= 0:
                raise WireError("More was sent than the stream's window allows.")
            self._allowed -= len(payload) + _FRAME_COST
            self._inbox.append((kind, payload))
            self._readable.set()

    def close(self, outcome: Message | Exception) -> None:
        """End the stream with a result or an error. Items that have arrived can still be read."""
        if not self.closed:
            self._outcome = outcome
            for event in (self._readable, self._writable, self._closed):
                event.set()

    def _spend(self, kind: int, payload: bytes) -> None:
        self._credit -= len(payload) + _FRAME_COST
        self._write(kind, payload)


async def splice(
    stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, answering: bool = True
) -> None:
    """Carry bytes between a stream and a socket until both directions have ended, then close the socket.

    The side that opened the stream is not `answering`: it stops as soon as it has passed on all before the result.
    """

    async def outward() -> None:
        while not stream.closed and (data := await reader.read(wire.CHUNK_BYTES)):
            await stream.send(data)
        await stream.end()

    async def inward() -> None:
        try:
            async for item in stream:
                if isinstance(item, bytes):
                    writer.write(item)
                    await writer.drain()
            writer.write_eof()
        except OSError:  # the peer reads no more, but what it sent before must still get out
            async for _ in stream:
                pass
        if not answering:
            await stream.result()

    directions = [asyncio.ensure_future(inward()), asyncio.ensure_future(outward())]
    try:
        done, _ = await asyncio.wait(
            directions, return_when=asyncio.FIRST_EXCEPTION if answering else asyncio.FIRST_COMPLETED
        )
        await asyncio.gather(*done)
        await directions[0]
    except BaseException:
        writer.transport.abort()
        raise
    finally:
        for direction in directions:
            direction.cancel()
        writer.close()
