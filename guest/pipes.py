"""The agent's ends of the pipes and terminals that lead to its children."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress

from guest.registry import Refusal
from guest.users import User

_BATCH_BYTES, _BATCH_S = 2**16, 0.001
_MAX_DRAINED_BYTES = 2**20
"""As much as a pipe can be made to hold."""
_MIN_FLOOD_BYTES = 256


def pipe(user: User) -> tuple[int, int]:
    """Make a pipe that the user owns. Otherwise their programs could not open /dev/stdout and the like."""
    ends = os.pipe()
    with suppress(OSError):
        os.fchown(ends[0], user.uid, user.gid)
    return ends


class Reader:
    """Hands what a descriptor gives to `sink`, and closes it at its end."""

    def __init__(self, fd: int, sink: Callable[[bytes], object]) -> None:
        self.sink = sink
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._paused = True
        os.set_blocking(fd, False)
        self.set_paused(False)

    def set_paused(self, paused: bool) -> None:
        if paused != self._paused and not self.ended.done():
            self._paused = paused
            if paused:
                self._loop.remove_reader(self._fd)
            else:
                self._loop.add_reader(self._fd, self._read)

    def drain(self) -> None:
        """Take what has been written so far."""
        taken = 0
        while taken < _MAX_DRAINED_BYTES and not self.ended.done() and (count := self._read()):
            taken += count

    def discard(self) -> None:
        """Keep reading, so that a background process is neither blocked nor killed by SIGPIPE."""
        self.sink = len
        self.set_paused(False)

    def close(self) -> None:
        if not self.ended.done():
            self.set_paused(True)
            os.close(self._fd)
            self.ended.set_result(None)

    def _read(self) -> int:
        data, deadline = b"", time.monotonic() + _BATCH_S
        try:
            # A terminal gives a page at most, and a turn of the loop costs more than a read. But its reads wait for
            # what is on its way, so a slow flood would hold up every other stream.
            while chunk := os.read(self._fd, _BATCH_BYTES):
                data += chunk
                if len(chunk) < _MIN_FLOOD_BYTES or len(data) >= _BATCH_BYTES or time.monotonic() > deadline:
                    break
            else:
                self.close()
        except BlockingIOError:
            pass
        except OSError:  # how a terminal ends
            self.close()
        if data:
            self.sink(data)
        return len(data)


class Writer:
    """Feeds a descriptor without blocking. Writes arrive whole and in order, even if their caller is cancelled."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._flushed = asyncio.Event()
        self._waiting = False
        self.open = True
        os.set_blocking(fd, False)

    def write(self, data: bytes) -> None:
        if not self.open:
            raise Refusal("stdin_closed", "The command's input is closed. Start it with keep_stdin to write to it.")
        self._unsent += data
        self._flush()

    async def send(self, data: bytes) -> None:
        """Write once earlier writes have gone out, so that no more than one piles up."""
        while self._unsent:
            self._flushed.clear()
            await self._flushed.wait()
        self.write(data)

    def end(self) -> None:
        """Close once all has been written."""
        self.open = False
        self._flush()

    def close(self) -> None:
        self._unsent.clear()
        self.end()

    def _flush(self) -> None:
        if self._fd < 0:
            return
        try:
            while self._unsent:
                del self._unsent[: os.write(self._fd, self._unsent[:_BATCH_BYTES])]
        except BlockingIOError:
            if not self._waiting:
                self._waiting = True
                self._loop.add_writer(self._fd, self._flush)
            return
        except OSError:  # nobody reads any more
            self._unsent.clear()
            self.open = False
        if self._waiting:
            self._waiting = False
            self._loop.remove_writer(self._fd)
        self._flushed.set()
        if not self.open:
            os.close(self._fd)
            self._fd = -1
