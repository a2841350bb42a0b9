"""Accepts one stream on each connection, and passes its frames to and from the guest that it names."""

import asyncio
import re
from contextlib import suppress
from typing import cast

from guest import wire
from guest.wire import Kind, WireError
from machines.layout import Layout
from machines.relay.link import Link

# A guest that keeps to its window never leaves this much waiting for a caller.
_MAX_UNREAD_BYTES = 2 * (wire.WINDOW_BYTES + 2 * wire.MAX_PAYLOAD_BYTES)


class Relay:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._links: dict[str, Link] = {}

    def link(self, machine_id: str) -> Link:
        if machine_id not in self._links:
            self._links[machine_id] = Link(self._layout, machine_id, lambda: self._links.pop(machine_id))
        return self._links[machine_id]

    async def serve(self) -> None:
        # Callers wait for the socket to exist, so it gets its name only when it is ready.
        draft = self._layout.relay_socket.with_suffix(".new")
        server = await asyncio.get_running_loop().create_unix_server(lambda: Caller(self), draft, backlog=4096)
        draft.chmod(0o660)
        draft.rename(self._layout.relay_socket)
        with suppress(OSError):
            for endpoint in self._layout.endpoint("any").parent.iterdir():
                with suppress(OSError):
                    self.link(endpoint.name)  # guests open streams too, and cannot until they are greeted
        await server.serve_forever()


class Caller(asyncio.Protocol):
    def __init__(self, relay: Relay) -> None:
        self.control = False
        self._relay = relay
        self._parser = wire.Parser()
        self._link: Link | None = None
        self._number: int | None = None
        self._finished = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        for kind, _, payload in self._parser.feed(data):
            if self._finished:
                return
            if self._link and self._number:
                self._link.send(self._number, kind, payload)
            else:
                self._attach(payload)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._link and self._number and not self._finished:
            self._link.send(self._number, Kind.ERROR, wire.failure("cancelled", "The caller has gone."))

    def deliver(self, kind: int, payload: bytes) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(wire.encode(kind, 0, payload))
        if kind in (Kind.RESULT, Kind.ERROR):
            # The caller closes. If the relay did, a caller that is still sending could lose this frame to a reset.
            self._finished = True
            self._transport.resume_reading()
        elif self._transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self._transport.abort()

    def set_reading(self, reading: bool) -> None:
        (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def _attach(self, payload: bytes) -> None:
        try:
            address = wire.unpack(payload)
            if not re.fullmatch(r"[\w-]{1,64}", machine_id := str(address.get("machine", ""))):
                raise WireError("That is not the id of a machine.")
            self._link = self._relay.link(machine_id)
        except WireError as error:
            self.deliver(Kind.ERROR, wire.failure("EINVAL", str(error)))
        except OSError as error:
            self.deliver(Kind.ERROR, wire.undelivered(f"The workspace is not running: {error.strerror}."))
        else:
            self.control = wire.is_control(str(address.get("op")))
            self._number = self._link.attach(self)
