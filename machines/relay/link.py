"""The relay's connection to one guest. Nothing that the guest sends can grow the relay's memory without bound."""

import asyncio
import itertools
import logging
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from guest import wire
from guest.wire import Kind, WireError
from machines.layout import Layout
from machines.relay.egress import Egress

_HELLO_TIMEOUT_S = 20
_MAX_HELLO_PAUSE_S = 0.25
_STALL_TIMEOUT_S = 120
_HIGH_WATER_BYTES = 8 * 2**20
_MAX_UNSENT_BYTES = 128 * 2**20
_READ_BYTES = 2**19
_MAX_LINK_MESSAGE_BYTES = 4096

log = logging.getLogger(__name__)


class End(Protocol):
    """The host's end of a stream."""

    control: bool

    def deliver(self, kind: int, payload: bytes) -> None: ...

    def set_reading(self, reading: bool) -> None: ...


class Link:
    """Carries all streams to one guest, until it hangs up or stays silent.

    Making one raises `OSError` if there is no guest.
    """

    def __init__(self, layout: Layout, machine_id: str, on_close: Callable[[], object]) -> None:
        self._layout, self._machine_id, self._on_close = layout, machine_id, on_close
        self._read_fd, self._write_fd = _connect(layout.endpoint(machine_id))
        self._loop = asyncio.get_running_loop()
        self._parser = wire.Parser()
        self._ends: dict[int, End] = {}
        self._ids = itertools.count(1, 2)
        self._nonce = secrets.token_hex(8)
        self._held: dict[int, bytearray] | None = {}
        """Each stream's frames, until the guest has answered the greeting."""
        self._unsent = bytearray()
        self._quiesced = self._stalled = self._closed = False
        self._deadline = self._loop.call_later(_HELLO_TIMEOUT_S, self.close, "The workspace does not answer.")
        self._loop.add_reader(self._read_fd, self._read)
        self._greet(0.01)

    def attach(self, end: End) -> int | None:
        """Number a new stream, or fail it."""
        if self._quiesced and not end.control:
            end.deliver(Kind.ERROR, wire.undelivered("The workspace is suspended."))
        elif len(self._ends) >= wire.MAX_STREAMS and not end.control:
            end.deliver(Kind.ERROR, wire.failure("EMFILE", f"A workspace has at most {wire.MAX_STREAMS} streams."))
        else:
            while (number := next(self._ids) % 2**32) in self._ends:
                pass
            self._ends[number] = end
            end.set_reading(not self._stalled)
            return number
        return None

    def send(self, number: int, kind: int, payload: bytes) -> None:
        if number not in self._ends:
            return
        if kind in (Kind.RESULT, Kind.ERROR):
            del self._ends[number]
        if self._held is None:
            self._write(wire.encode(kind, number, payload))
        elif number in self._ends:
            self._held.setdefault(number, bytearray()).extend(wire.encode(kind, number, payload))
        else:  # its caller gave up, so it must not run later
            self._held.pop(number, None)

    def close(self, reason: str) -> None:
        if self._closed:
            return
        self._closed = True
        self._deadline.cancel()
        self._loop.remove_reader(self._read_fd)
        self._loop.remove_writer(self._write_fd)
        for fd in {self._read_fd, self._write_fd}:
            os.close(fd)
        self._on_close()
        self._fail(list(self._ends), reason)

    def _greet(self, pause_s: float) -> None:
        """Send HELLO until the guest answers, because one that is still booting or being restored may lose it."""
        if self._held is not None and not self._closed:
            self._write(wire.encode(Kind.HELLO, 0, wire.pack({"version": wire.VERSION, "nonce": self._nonce})))
            self._loop.call_later(pause_s, self._greet, min(pause_s * 1.5, _MAX_HELLO_PAUSE_S))

    def _read(self) -> None:
        try:
            data = os.read(self._read_fd, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close("The workspace has stopped.")
        for frame in self._parser.feed(data):
            try:
                if not self._closed:
                    self._receive(*frame)
            except WireError as error:
                log.warning("%s: %s", self._machine_id, error)
                self.close("The workspace's agent broke the protocol.")

    def _receive(self, kind: int, number: int, payload: bytes) -> None:
        if self._held is not None:  # all before the answer was meant for an earlier connection
            if kind == Kind.HELLO and wire.unpack(payload[:_MAX_LINK_MESSAGE_BYTES]).get("nonce") == self._nonce:
                held, self._held = self._held, None
                self._deadline.cancel()
                self._write(b"".join(held.values()))
        elif kind == Kind.STATE:
            self._quiesced = bool(wire.unpack(payload[:_MAX_LINK_MESSAGE_BYTES]).get("quiesced"))
            if self._quiesced:  # the guest may be frozen before it reads what is on its way
                working = [number for number, end in self._ends.items() if not end.control]
                self._fail(working, "The workspace is being suspended.")
        elif kind == Kind.OPEN:
            self._accept(number, wire.unpack(payload[:_MAX_LINK_MESSAGE_BYTES]).get("op"))
        elif end := self._ends.get(number):
            if kind in (Kind.RESULT, Kind.ERROR):
                del self._ends[number]
            end.deliver(kind, payload)

    def _accept(self, number: int, op: object) -> None:
        if number % 2 or number in self._ends:
            raise WireError("The guest opened a stream with a number that is not its to use.")
        if op != "egress" or sum(each % 2 == 0 for each in self._ends) >= Egress.MAX_PER_GUEST:
            self._write(wire.encode(Kind.ERROR, number, wire.failure("ECONNREFUSED", "The host refused the stream.")))
        else:
            self._ends[number] = Egress(self._layout, self._machine_id, lambda *frame: self.send(number, *frame))
            self._ends[number].set_reading(not self._stalled)

    def _fail(self, numbers: list[int], reason: str) -> None:
        payload = wire.failure(wire.UNREACHABLE, reason) if self._held is None else wire.undelivered(reason)
        for number in numbers:
            if end := self._ends.pop(number, None):
                end.deliver(Kind.ERROR, payload)

    def _write(self, data: bytes) -> None:
        if self._closed:
            return
        if not self._unsent:
            data = data[self._write_some(data) :]
            if data:
                self._loop.add_writer(self._write_fd, self._flush)
        self._unsent += data
        if len(self._unsent) > _MAX_UNSENT_BYTES:
            self.close("The workspace does not read.")
        elif len(self._unsent) > _HIGH_WATER_BYTES and not self._stalled:
            self._set_stalled(True)

    def _write_some(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._write_fd, data)
        except BlockingIOError:
            return 0
        except OSError:
            self._loop.call_soon(self.close, "The workspace has stopped.")
            return len(data)

    def _flush(self) -> None:
        del self._unsent[: self._write_some(self._unsent)]
        if not self._unsent:
            self._loop.remove_writer(self._write_fd)
        if self._stalled and len(self._unsent) < _HIGH_WATER_BYTES // 2:
            self._set_stalled(False)

    def _set_stalled(self, stalled: bool) -> None:
        self._stalled = stalled
        self._deadline.cancel()
        if stalled:
            self._deadline = self._loop.call_later(_STALL_TIMEOUT_S, self.close, "The workspace does not read.")
        for end in self._ends.values():
            end.set_reading(not stalled)


def _connect(endpoint: Path) -> tuple[int, int]:
    if (endpoint / "agent.sock").exists():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(str(endpoint / "agent.sock"))
            fd = connection.detach()
        return fd, fd
    # Each is opened one way only, so that the guest's death shows as an error and an end.
    with ExitStack() as undo:
        write_fd = os.open(endpoint / "to-guest", os.O_WRONLY | os.O_NONBLOCK)
        undo.callback(os.close, write_fd)
        read_fd = os.open(endpoint / "from-guest", os.O_RDONLY | os.O_NONBLOCK)
        undo.pop_all()
    return read_fd, write_fd
