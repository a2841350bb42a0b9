"""The bounds on what one socket holds in memory, in each direction."""

import asyncio
from collections import deque

from guest.wire import Message

OUTPUT_WINDOW_BYTES = 256 * 1024
INPUT_BUFFER_BYTES = 1024 * 1024
_ITEM_COST_BYTES = 128


class OutputWindow:
    """Output that the client has been sent and has not drawn yet."""

    def __init__(self) -> None:
        self._undrawn_bytes = 0
        self._acknowledged = asyncio.Event()

    async def spend(self, count: int) -> None:
        while self._undrawn_bytes >= OUTPUT_WINDOW_BYTES:
            self._acknowledged.clear()
            await self._acknowledged.wait()
        self._undrawn_bytes += count

    def acknowledge(self, count: int) -> None:
        self._undrawn_bytes = max(self._undrawn_bytes - count, 0)
        self._acknowledged.set()


class InputBuffer:
    """Keys and resizes on their way to the guest.

    There is room for a long paste, because the acknowledgements that let its echo flow come behind it on the socket.
    """

    def __init__(self) -> None:
        self._items: deque[bytes | Message] = deque()
        self._size: Message | None = None
        self._bytes = 0
        self._filled, self._drained = asyncio.Event(), asyncio.Event()

    async def put(self, item: bytes | Message) -> None:
        while self._bytes >= INPUT_BUFFER_BYTES:
            self._drained.clear()
            await self._drained.wait()
        self._items.append(item)
        self._bytes += len(item) + _ITEM_COST_BYTES
        self._filled.set()

    def put_size(self, cols: int, rows: int) -> None:
        """Queue a resize. Only the latest counts, and it goes ahead of waiting keys."""
        self._size = {"cols": cols, "rows": rows}
        self._filled.set()

    async def get(self) -> bytes | Message:
        while not (self._items or self._size):
            self._filled.clear()
            await self._filled.wait()
        if size := self._size:
            self._size = None
            return size
        item = self._items.popleft()
        self._bytes -= len(item) + _ITEM_COST_BYTES
        self._drained.set()
        return item

    def clear(self) -> None:
        self._items.clear()
        self._bytes = 0
        self._drained.set()
