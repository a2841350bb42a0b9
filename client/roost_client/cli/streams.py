"""This process's own stdin, stdout and terminal."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from roost_client.options import Size

T = TypeVar("T")

CHUNK_BYTES = 2**16
_MAX_CELLS = 1000


def has_terminal() -> bool:
    """Say whether stdin and stdout are a terminal that can be made raw."""
    return os.name == "posix" and os.isatty(0) and os.isatty(1)


def size() -> Size:
    cols, rows = os.get_terminal_size(1) if has_terminal() else (0, 0)
    return {"cols": min(cols or 80, _MAX_CELLS), "rows": min(rows or 24, _MAX_CELLS)}


@contextmanager
def raw() -> Iterator[None]:
    """Pass every key through, Ctrl-C too."""
    import termios  # here, because Windows has neither
    import tty

    before = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def read_input(resizes: bool) -> asyncio.Queue[bytes | Size]:
    """Queue chunks of stdin, an empty one at its end, and new sizes. A thread reads, since files cannot be polled."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[bytes | Size](4)

    def resized() -> None:
        with suppress(asyncio.QueueFull):
            queue.put_nowait(size())

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # the loop has ended
            while True:
                chunk = b""
                with suppress(OSError):
                    chunk = os.read(0, CHUNK_BYTES)
                asyncio.run_coroutine_threadsafe(queue.put(chunk), loop).result()
                if not chunk:
                    return

    if resizes:
        loop.add_signal_handler(signal.SIGWINCH, resized)
    threading.Thread(target=read, daemon=True).start()
    return queue


def write(data: bytes, to: str = "stdout") -> None:
    stream = getattr(sys, to).buffer
    stream.write(data)
    stream.flush()


async def both_ways(output: Coroutine[Any, Any, T], input: Coroutine[Any, Any, object]) -> T:
    """Pass output until it ends, and input meanwhile. The end of the input ends nothing, but its failure does."""
    receiving, sending = asyncio.create_task(output), asyncio.create_task(input)
    try:
        await asyncio.wait([receiving, sending], return_when=asyncio.FIRST_COMPLETED)
        if not receiving.done():
            sending.result()
        return await receiving
    finally:
        receiving.cancel()
        sending.cancel()
        await asyncio.gather(receiving, sending, return_exceptions=True)
