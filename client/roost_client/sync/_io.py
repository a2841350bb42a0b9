"""The few things that blocking code does in its own way. `roost_client.aio._io` has the same names."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from websockets.sync.client import ClientConnection as Connection
from websockets.sync.client import connect as _connect

__all__ = ["Connection", "close", "connect", "consume", "produce", "receive", "sleep"]

sleep = time.sleep


def produce(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Read from a blocking source."""
    return chunks


def consume(consumer: Callable[[Iterator[bytes]], object], chunks: Iterator[bytes]) -> None:
    """Feed a blocking consumer."""
    consumer(chunks)


def connect(url: str, **options: Any) -> Connection:
    """Open a WebSocket."""
    return _connect(url, **options).__enter__()


def receive(connection: Connection, timeout_s: float | None) -> str | bytes:
    """Return the next message, or raise TimeoutError."""
    return connection.recv(timeout_s)


def close(connection: Connection) -> None:
    """Close a WebSocket."""
    connection.close()
