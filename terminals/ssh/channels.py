"""asyncssh's channels, as peers that a guest's streams can be joined to."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any

import asyncssh

from guest.wire import Message
from terminals.protocol import MAX_CELLS
from workspaces.agent.commands.schemas import Channel

_MAX_QUEUED = 16
"""Packets. Past that, the channel's window holds the client back."""
_MAX_NOTES = 1000
_MAX_UNSENT_BYTES = 2**20
_LINGER_S = 60


class Peer(asyncssh.SSHTCPSession[bytes]):
    def __init__(self) -> None:
        self.channel: Any = None
        self.opened, self._lost = asyncio.Event(), asyncio.Event()
        self._input: asyncio.Queue[bytes | Message | None] = asyncio.Queue()
        self._writable = asyncio.Event()
        self._writable.set()
        self._input_ended = self._output_ended = False

    def connection_made(self, chan: Any) -> None:
        self.channel, self._connection = chan, chan.get_connection()
        self.opened.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._input.put_nowait(data)
        if self._input.qsize() >= _MAX_QUEUED:
            self.channel.pause_reading()

    def eof_received(self) -> bool:
        self._input_ended = True
        self._input.put_nowait(None)
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def gone(self) -> None:
        await self._lost.wait()
        if self._input_ended and self._output_ended:  # an orderly close, and its last bytes may still be on their way
            await asyncio.sleep(_LINGER_S)

    async def __aiter__(self) -> AsyncIterator[bytes | Message]:
        while (item := await self._input.get()) is not None:
            yield item
            if self._input.empty():
                self.channel.resume_reading()

    async def write(self, data: bytes, channel: Channel = "stdout") -> None:
        await self._writable.wait()
        # asyncssh heeds only the window, which a client can open wide and then not read.
        while (socket := self._connection._transport) and socket.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            await asyncio.sleep(0.002)
        with suppress(BrokenPipeError):
            self.channel.write(data, asyncssh.EXTENDED_DATA_STDERR if channel == "stderr" else None)

    async def end(self) -> None:
        self._output_ended = True
        self.channel.write_eof()


class Session(Peer, asyncssh.SSHServerSession[bytes]):
    def __init__(self, start: Callable[["Session"], object]) -> None:
        super().__init__()
        self._start = start

    @property
    def size(self) -> Message | None:
        """The PTY's size, or None without one.

        A client with no terminal of its own asks for zeros, and gets 80 by 24.
        """
        if self.channel.get_terminal_type() is None:
            return None
        cols, rows, *_ = self.channel.get_terminal_size()
        return {"cols": min(cols or 80, MAX_CELLS), "rows": min(rows or 24, MAX_CELLS)}

    @property
    def env(self) -> dict[str, str]:
        """The client's variables, without the locale, which most clients send unasked and few images have."""
        given: Mapping[str, str] = self.channel.get_environment()
        return {name: value for name, value in given.items() if not name.startswith(("LANG", "LC_"))}

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def session_started(self) -> None:
        self._start(self)

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._note(self.size)

    def signal_received(self, signal: str) -> None:
        self._note({"signal": signal[:20]})

    def say(self, message: str) -> None:
        """Write a line from Roost itself to stderr. It may quote a guest, so control characters are removed."""
        line = "".join(filter(str.isprintable, f"roost: {message}"))
        with suppress(BrokenPipeError):
            self.channel.write_stderr((f"\r\n{line}\r\n" if self.size else f"{line}\n").encode())

    def _note(self, note: Message | None) -> None:
        if note and self._input.qsize() < _MAX_NOTES:
            self._input.put_nowait(note)
