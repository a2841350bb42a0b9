"""The few things that asyncio does in its own way. `roost_client.sync._io` has the same names."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection as Connection
from websockets.asyncio.client import connect as _connect

__all__ = ["Connection", "close", "connect", "consume", "produce", "receive", "sleep"]

sleep = asyncio.sleep


async def produce(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Read from a blocking source without holding up the event loop."""
    while (chunk := await asyncio.to_thread(lambda: next(chunks, None))) is not None:
        yield chunk


async def consume(consumer: Callable[[Iterator[bytes]], object], chunks: AsyncIterator[bytes]) -> None:
    """Feed a blocking consumer without holding up the event loop."""
    loop, abandoned = asyncio.get_running_loop(), False

    async def take() -> bytes | None:
        chunk = await anext(chunks, None)
        if abandoned:
            raise asyncio.CancelledError  # never let a part pass for the whole
        return chunk

    try:
        await asyncio.to_thread(consumer, iter(lambda: asyncio.run_coroutine_threadsafe(take(), loop).result(), None))
    finally:
        abandoned = True


async def connect(url: str, **options: Any) -> Connection:
    """Open a WebSocket."""
    return await _connect(url, **options)


async def receive(connection: Connection, timeout_s: float | None) -> str | bytes:
    """Return the next message, or raise TimeoutError."""
    async with asyncio.timeout(timeout_s):
        return await connection.recv()


async def close(connection: Connection) -> None:
    """Close a WebSocket, even one whose closing handshake is stuck behind unread data."""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(connection.close_timeout):
                await connection.close()
    finally:
        connection.transport.abort()
