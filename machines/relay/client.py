"""Calls a guest's agent through the relay."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import cast

from guest import stream, wire
from guest.wire import Kind, Message, WireError
from machines import phases
from machines.errors import GuestError, GuestUnreachable, MachineError, PlatformFault, Undelivered
from machines.layout import Layout
from machines.waiting import wait_until

TIMEOUT_S = 60
_PING_TIMEOUT_S = 2
_RESTART_S = 30


class Stream(stream.Stream):
    """The host's end of a stream.

    It raises `GuestUnreachable` or `GuestError` once the items that came before the failure have been read.
    """

    def __init__(self, write: Callable[[int, bytes], None], window_bytes: int) -> None:
        super().__init__(write, window_bytes)
        self.drained = asyncio.Event()
        self.drained.set()

    async def writable(self) -> bool:
        await self.drained.wait()  # a guest can grant credit for bytes that it has not read
        return await super().writable()

    async def __anext__(self) -> bytes | Message:
        try:
            return await super().__anext__()
        except WireError as error:
            raise GuestError("EPROTO", str(error)) from None


class _Connection(asyncio.Protocol):
    def __init__(self, window_bytes: int) -> None:
        self.stream = Stream(lambda kind, payload: self.transport.write(wire.encode(kind, 0, payload)), window_bytes)
        self._parser = wire.Parser()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            for kind, _, payload in self._parser.feed(data):
                if kind in (Kind.RESULT, Kind.ERROR):
                    self.stream.close(_outcome(kind, payload))
                else:
                    self.stream.receive(kind, payload)
        except WireError as error:
            self.stream.close(GuestError("EPROTO", str(error)))
        if self.stream.closed:
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.stream.close(GuestUnreachable("The connection to the workspace was lost."))
        self.stream.drained.set()

    def pause_writing(self) -> None:
        self.stream.drained.clear()

    def resume_writing(self) -> None:
        self.stream.drained.set()


class Agent:
    """A client of one guest's agent. All that it returns comes from the guest, and is untrusted."""

    def __init__(self, layout: Layout, machine_id: str, host_id: str = "") -> None:
        self.layout = layout
        elsewhere = host_id and (far := layout.peer_socket(host_id)).exists()
        self._relay = str(far if elsewhere else layout.relay_socket)
        self.machine_id = machine_id

    @asynccontextmanager
    async def open(
        self, op: str, args: Message | None = None, *, window_bytes: int = wire.WINDOW_BYTES
    ) -> AsyncIterator[Stream]:
        """Start an operation, and yield its stream.

        Leaving the block cancels the operation, if it has not ended. A small window keeps a slow reader close to live.
        """
        request = _request(self.machine_id, op, args, window_bytes)
        try:
            transport, connection = await asyncio.get_running_loop().create_unix_connection(
                lambda: _Connection(window_bytes), self._relay
            )
        except OSError as error:
            raise Undelivered(f"The relay does not answer: {error.strerror}.") from error
        try:
            transport.write(request)
            yield connection.stream
        finally:
            connection.stream.close(GuestUnreachable("The stream is closed."))
            transport.abort()

    async def call(self, op: str, args: Message | None = None, timeout_s: float | None = TIMEOUT_S) -> Message:
        try:
            async with asyncio.timeout(timeout_s), self.open(op, args) as opened:
                await opened.end()
                return await opened.result()
        except TimeoutError:
            raise _timed_out(op, timeout_s) from None

    def call_blocking(self, op: str, args: Message | None = None, timeout_s: float = TIMEOUT_S) -> Message:
        """Run an operation and return its result, with no event loop.

        The operation may send no more than a window before its result. If it is the relay that fails, and not the
        guest, this raises `PlatformFault`.
        """
        try:
            return self._exchange(self.machine_id, op, args, timeout_s)
        except OSError as error:
            self._require_relay()
            if isinstance(error, TimeoutError):
                raise _timed_out(op, timeout_s) from None
            raise GuestUnreachable("The connection to the workspace was lost.") from error

    def _require_relay(self) -> None:
        """Raise if the relay is down or stalled. One that works says at once that it has no guest of this name."""
        try:
            with suppress(GuestUnreachable):
                self._exchange("no-guest", "ping", None, _PING_TIMEOUT_S)
        except OSError as error:
            raise PlatformFault(f"The relay does not answer: {error.strerror or error}.") from error

    def _exchange(self, machine_id: str, op: str, args: Message | None, timeout_s: float) -> Message:
        deadline, parser = time.monotonic() + timeout_s, wire.Parser()
        with socket.socket(socket.AF_UNIX) as relay:
            relay.settimeout(timeout_s)
            relay.connect(self._relay)
            relay.sendall(_request(machine_id, op, args, wire.WINDOW_BYTES) + wire.encode(Kind.END, 0))
            while data := relay.recv(2**16):
                for kind, _, payload in parser.feed(data):
                    if kind in (Kind.RESULT, Kind.ERROR):
                        if isinstance(outcome := _outcome(kind, payload), MachineError):
                            raise outcome
                        return outcome
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                relay.settimeout(left_s)
        raise ConnectionResetError("it hung up")

    def wait_ready(self, timeout_s: float, alive: Callable[[], bool] = lambda: True) -> None:
        """Block until the agent answers. Gives up as soon as `alive` says that the guest has ended."""

        faults: list[PlatformFault] = []

        def answers() -> bool:
            try:
                self.call_blocking("ping", timeout_s=min(_PING_TIMEOUT_S, timeout_s))
            except PlatformFault as fault:
                faults[:] = [fault]
                return False
            except GuestUnreachable:
                if not alive():
                    raise MachineError("The workspace ended before its agent answered.") from None
                return False
            return True

        phases.passed("launched")
        try:
            wait_until(answers, timeout_s, f"The workspace's agent did not answer within {timeout_s:g} s.")
        except MachineError:
            if faults and alive():  # the guest has not had all of its time
                raise faults[0] from None
            raise
        phases.passed("answered")

    def call_retrying(
        self, op: str, args: Message | None, alive: Callable[[], bool], timeout_s: float = TIMEOUT_S
    ) -> Message:
        """Like `call_blocking`, but try again while the relay restarts.

        Use it for an operation that files depend on, and that is harmless to repeat.
        """
        deadline = time.monotonic() + _RESTART_S
        while True:
            try:
                return self.call_blocking(op, args, timeout_s)
            except (GuestUnreachable, PlatformFault):
                if time.monotonic() > deadline or not alive():
                    raise
            time.sleep(0.1)


def _request(machine_id: str, op: str, args: Message | None, window_bytes: int) -> bytes:
    try:
        request = wire.pack({"op": op, "args": args or {}, "window": window_bytes})
    except WireError as error:
        raise GuestError("EMSGSIZE", str(error)) from None
    address = wire.pack({"machine": machine_id, "op": op})
    return wire.encode(Kind.HELLO, 0, address) + wire.encode(Kind.OPEN, 0, request)


def _outcome(kind: int, payload: bytes) -> Message | MachineError:
    try:
        message = wire.unpack(payload)
    except WireError as error:
        return GuestError("EPROTO", str(error))
    if kind == Kind.RESULT:
        return message
    code, text = _printable(message.get("code"), 64), _printable(message.get("message"), 2000)
    if code != wire.UNREACHABLE:
        return GuestError(code, text)
    return Undelivered(text) if message.get("undelivered") else GuestUnreachable(text)


def _printable(value: object, length: int) -> str:
    """Cut a guest's value to text that PostgreSQL takes, which has neither NULs nor lone surrogates."""
    return str(value)[:length].replace("\0", "").encode(errors="replace").decode()


def _timed_out(op: str, timeout_s: float | None) -> GuestUnreachable:
    return GuestUnreachable(f"The workspace did not answer {op} within {timeout_s:g} s.")
