"""Runs an operation for each stream that the host opens."""

import asyncio
import errno
import itertools
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from guest import activity, hold, wire
from guest.port import Port
from guest.registry import Refusal, operations
from guest.stream import Stream
from guest.wire import Kind, Message, WireError


class Server:
    def __init__(self) -> None:
        self.quiesced = True  # until the first `setup`, a guest has no identity
        self._port: Port | None = None
        self._nonce = None
        self._streams: dict[int, Stream] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._control: set[int] = set()
        self._in_use: set[int] = set()
        self._own_ids = itertools.count(2, 2)

    def listen(self, read_fd: int, write_fd: int) -> None:
        self._port = Port(read_fd, write_fd, self._receive, self._reset)

    @property
    def idle(self) -> bool:
        """Whether every stream has ended, and the host has been sent all of it."""
        return not self._streams and (self._port is None or self._port.flushed)

    def set_quiesced(self, quiesced: bool) -> None:
        self.quiesced = quiesced
        self._write(Kind.STATE, 0, wire.pack({"quiesced": quiesced}))
        if quiesced:
            for number in self._streams.keys() - self._control:
                self._fail(number, wire.UNREACHABLE, "The workspace is being suspended.")

    @contextmanager
    def open(self, op: str, args: Message | None = None) -> Iterator[Stream]:
        """Open a stream to the host. The stream raises `ConnectionError` when the host fails it or goes away."""
        if self._nonce is None or self.quiesced:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "The host is not connected")
        number = next(self._own_ids) % 2**32
        stream = self._add(number, wire.WINDOW_BYTES)
        self._write(Kind.OPEN, number, wire.pack({"op": op, "args": args or {}}))
        try:
            yield stream
        finally:
            self._fail(number, "cancelled", "The guest closed the stream.")

    def _receive(self, frame: wire.Frame) -> None:
        kind, number, payload = frame
        try:
            if kind == Kind.HELLO:
                self._greet(wire.unpack(payload))
            elif kind == Kind.OPEN:
                self._accept(number, wire.unpack(payload))
            elif kind == Kind.RESULT:
                self._drop(number, wire.unpack(payload))
            elif kind == Kind.ERROR:
                self._drop(number)
            elif stream := self._streams.get(number):
                stream.receive(kind, payload)
                if kind == Kind.DATA and number in self._in_use:
                    activity.touch()
        except WireError as error:
            self._fail(number, "EPROTO", str(error))

    def _greet(self, hello: Message) -> None:
        if hello.get("nonce") != self._nonce:  # the relay repeats itself until it hears the answer
            self._reset()
            self._nonce = hello.get("nonce")
        self._write(Kind.HELLO, 0, wire.pack({"version": wire.VERSION, "nonce": self._nonce}))

    def _reset(self) -> None:
        self._nonce = None
        for number in list(self._streams):
            self._drop(number)
        if self._port:
            self._port.discard_unsent()

    def _accept(self, number: int, request: Message) -> None:
        name = request["op"]
        stream = self._add(number, request.get("window", wire.WINDOW_BYTES))
        if wire.is_control(name):
            self._control.add(number)
        elif self.quiesced:
            refusal = wire.undelivered("The workspace is being suspended, or has not been set up.")
            self._write(Kind.ERROR, number, refusal)
            return self._drop(number)
        if not (operation := operations.get(name)):
            return self._fail(number, "ENOSYS", f"The workspace's agent is too old for {name}. Stop and start it.")
        # Counted before the task first runs, so that a `quiesce` right behind this frame sees it.
        if operation.counts != "nothing" and number not in self._control:
            self._in_use.add(number)
            activity.touch()
            if operation.counts == "work":
                activity.begin(stream, name)
        self._tasks[number] = asyncio.create_task(self._serve(number, stream, name, request.get("args") or {}))
        return None

    async def _serve(self, number: int, stream: Stream, name: str, args: Message) -> None:
        try:
            hold.check(name)
            kind, payload = Kind.RESULT, wire.pack(await operations[name].run(stream, args))
        except Exception as error:
            kind, payload = Kind.ERROR, wire.failure(*_describe(error))
        if self._streams.get(number) is stream:
            del self._tasks[number]
            self._write(kind, number, payload)
            self._drop(number)

    def _add(self, number: int, window_bytes: int) -> Stream:
        def write(kind: int, payload: bytes) -> None:
            if kind in (Kind.DATA, Kind.NOTE) and number in self._in_use:
                activity.touch()
            self._write(kind, number, payload)

        stream = self._streams[number] = Stream(write, window_bytes)
        return stream

    def _fail(self, number: int, code: str, message: str) -> None:
        if number in self._streams:
            self._write(Kind.ERROR, number, wire.failure(code, message))
            self._drop(number)

    def _drop(self, number: int, result: Message | None = None) -> None:
        if stream := self._streams.pop(number, None):
            stream.close(ConnectionResetError(errno.ECONNRESET, "The stream is closed") if result is None else result)
            activity.finish(stream)
        if task := self._tasks.pop(number, None):
            task.cancel()
        self._control.discard(number)
        self._in_use.discard(number)

    def _write(self, kind: int, number: int, payload: bytes) -> None:
        if self._port and self._nonce is not None:
            self._port.write(wire.encode(kind, number, payload))


def _describe(error: Exception) -> tuple[str, str]:
    if isinstance(error, Refusal):
        return error.code, str(error)
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        subject = "" if error.filename is None else f": {error.filename}"
        return errno.errorcode[error.errno], f"{error.strerror}{subject}"
    if isinstance(error, WireError):
        return "EMSGSIZE", str(error)
    if isinstance(error, MemoryError):
        return "ENOMEM", "The workspace is out of memory."
    if isinstance(error, ValueError | OverflowError):  # such as a NUL in a path
        return "EINVAL", str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return "internal", f"The agent failed at {place.filename}:{place.lineno} with {error!r}."


server = Server()
