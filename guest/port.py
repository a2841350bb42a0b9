"""The agent's end of its byte stream to the host."""

import asyncio
import fcntl
import os
import select
from collections.abc import Callable
from contextlib import suppress

from guest import wire

_PIPE_BYTES = 2**19
_PAGE_BYTES = 4096


class Port:
    def __init__(
        self, read_fd: int, write_fd: int, on_frame: Callable[[wire.Frame], None], on_hangup: Callable[[], None]
    ) -> None:
        self._read_fd, self._write_fd = read_fd, write_fd
        self._on_frame, self._on_hangup = on_frame, on_hangup
        self._loop = asyncio.get_running_loop()
        self._parser = wire.Parser()
        self._unsent = bytearray()
        self._buffer = memoryview(bytearray(_PIPE_BYTES))
        for fd in (read_fd, write_fd):
            os.set_blocking(fd, False)
            with suppress(OSError):  # not a pipe
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._loop.add_reader(read_fd, self._read)

    def write(self, data: bytes) -> None:
        """Send bytes, or queue them, without waiting. The streams' windows bound what can pile up."""
        if not self._unsent:
            data = data[self._write_some(data) :]
            if data:
                self._loop.add_writer(self._write_fd, self._flush)
        self._unsent += data

    @property
    def flushed(self) -> bool:
        return not self._unsent

    def discard_unsent(self) -> None:
        self._unsent.clear()
        self._loop.remove_writer(self._write_fd)

    def _write_some(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._write_fd, data)
        except BlockingIOError:
            return 0
        except OSError:  # nobody listens, and whoever comes next starts afresh
            return len(data)

    def _flush(self) -> None:
        while self._unsent and (written := self._write_some(self._unsent)):
            del self._unsent[:written]
        if not self._unsent:
            self._loop.remove_writer(self._write_fd)

    def _read(self) -> None:
        filled = 0
        try:
            # A virtio port gives one page at a time.
            while (count := os.readv(self._read_fd, [self._buffer[filled:]])) and (filled := filled + count):
                if count < _PAGE_BYTES or filled == len(self._buffer):
                    break
        except BlockingIOError:
            if not filled:
                return
        if not filled:
            self._await_host()
        for frame in self._parser.feed(bytes(self._buffer[:filled])):
            self._on_frame(frame)

    def _await_host(self) -> None:
        """Stop reading until the host connects again.

        A virtio port with no host reads as ended, and polls as ready all the time, so this waits for an edge.
        """
        self._loop.remove_reader(self._read_fd)
        self._on_hangup()
        self.discard_unsent()
        edges = select.epoll()
        edges.register(self._read_fd, select.EPOLLIN | select.EPOLLET)

        def look() -> None:
            if any(not events & select.EPOLLHUP or events & select.EPOLLIN for _, events in edges.poll(0)):
                self._loop.remove_reader(edges.fileno())
                edges.close()
                self._loop.add_reader(self._read_fd, self._read)

        self._loop.add_reader(edges.fileno(), look)
