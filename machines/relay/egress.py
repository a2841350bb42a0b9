"""Carries the streams that a guest opens to the egress proxy, which has a socket for each guest."""

import asyncio
from collections.abc import Callable

from guest import tasks, wire
from guest.stream import Stream, splice
from guest.wire import Kind, WireError
from machines.layout import Layout


class Egress(Stream):
    MAX_PER_GUEST = 256
    control = False

    def __init__(self, layout: Layout, machine_id: str, send: Callable[[int, bytes], None]) -> None:
        super().__init__(send)
        self._reading = asyncio.Event()
        self._task = tasks.background(self._carry(str(layout.egress / f"{machine_id}.sock")))

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind in (Kind.RESULT, Kind.ERROR):
            self._task.cancel()
        elif kind == Kind.NOTE or len(payload) > wire.CHUNK_BYTES:
            raise WireError("An egress stream carries only chunks of bytes.")
        else:
            self.receive(kind, payload)

    def set_reading(self, reading: bool) -> None:
        (self._reading.set if reading else self._reading.clear)()

    async def writable(self) -> bool:
        await self._reading.wait()
        return await super().writable()

    async def _carry(self, proxy: str) -> None:
        try:
            reader, writer = await asyncio.open_unix_connection(proxy, limit=wire.CHUNK_BYTES)
            await splice(self, reader, writer)
        except OSError:
            self._write(Kind.ERROR, wire.failure("ECONNRESET", "The egress proxy closed the connection."))
        else:
            self._write(Kind.RESULT, wire.pack({}))
