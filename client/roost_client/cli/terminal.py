"""One of a workspace's terminals on this one. It comes back after a dropped connection, as the browser's does."""

import asyncio
from contextlib import suppress

from roost_client import AsyncTerminal, AsyncWorkspace, BadReply, ConnectionFailed, RoostError
from roost_client.cli import streams

_RETRY_S = 1
_PASSING = (ConnectionFailed.code, BadReply.code, "unavailable", "workspace_unreachable")
_CLEAR = b"\x1bc"
# What a full-screen program may have left on: the alternate screen, the mouse, bracketed paste, a hidden cursor.
_RESTORE = b"\x1b[?1047l\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[?25h\x1b[m"


class _Escape:
    """Finds `~.` at the start of a line, where `~~` stands for one tilde."""

    def __init__(self) -> None:
        self.found = self._held = False
        self._at_start = True

    def filter(self, keys: bytes) -> bytes:
        passed = bytearray()
        for key in (keys[index : index + 1] for index in range(len(keys))):
            if self._held and key == b".":
                self.found = True
                break
            if self._held and key != b"~":
                passed += b"~"
            self._held = self._at_start and key == b"~"
            self._at_start = key == b"\r"
            if not self._held:
                passed += key
        return bytes(passed)


class _Detached(Exception):
    """The user has left the terminal running."""


class _Attachment:
    def __init__(self, workspace: AsyncWorkspace, name: str, terminal: AsyncTerminal) -> None:
        self._workspace, self._name = workspace, name
        self._terminal: AsyncTerminal | None = terminal

    async def pass_output(self) -> int:
        clear = b""
        while True:
            try:
                self._terminal = self._terminal or await self._workspace.terminals.attach(
                    self._name, wake=False, create=False, **streams.size()
                )
                async with self._terminal as terminal:
                    while data := await terminal.read():
                        streams.write(clear + data)
                        clear = b""
                    return terminal.exit_code or 0
            except RoostError as error:
                if error.code not in _PASSING:
                    raise
                if self._terminal:
                    streams.write(b"\r\nroost: connection lost, reconnecting. Enter ~ . gives up.\r\n", "stderr")
            self._terminal, clear = None, _CLEAR  # the next connection starts with the scrollback
            await asyncio.sleep(_RETRY_S)

    async def pass_input(self) -> None:
        """Pass keys on. Those pressed during an outage are dropped: they would arrive long after their screen."""
        queue, escape = streams.read_input(resizes=True), _Escape()
        while not escape.found and (item := await queue.get()):
            keys = escape.filter(item) if isinstance(item, bytes) else b""
            with suppress(ConnectionFailed):
                if self._terminal and keys:
                    await self._terminal.write(keys)
                elif self._terminal and isinstance(item, dict):
                    await self._terminal.resize(**item)
        raise _Detached


async def attach(workspace: AsyncWorkspace, name: str) -> int:
    """Show a terminal, and return the shell's exit code, or 0 if it was left running."""
    attachment = _Attachment(workspace, name, await workspace.terminals.attach(name, **streams.size()))
    with streams.raw():
        try:
            return await streams.both_ways(attachment.pass_output(), attachment.pass_input())
        except _Detached:
            streams.write(_RESTORE + b"\r\nroost: the terminal goes on running.\r\n")
            return 0
