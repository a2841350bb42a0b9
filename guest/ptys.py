"""A process on a pseudo-terminal."""

import fcntl
import os
import signal
import struct
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from guest import pipes, process_tree, processes, workspace
from guest.registry import Refusal
from guest.users import User

MAX_SIZE = 1000
_TIOCGPTN, _TIOCSPTLCK, _IUTF8 = 0x80045430, 0x40045431, 0x4000
_DEFAULTS = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}


class Pty:
    def __init__(
        self,
        command: str | Sequence[str],
        sink: Callable[[bytes], object],
        size: tuple[int, int],
        user: User,
        cwd: str | None,
        env: Mapping[str, str] | None,
    ) -> None:
        self.size = checked_size(*size)
        self._fd = _open_master()
        try:
            fcntl.ioctl(self._fd, _TIOCSPTLCK, bytes(4))
            path = f"/dev/pts/{struct.unpack('I', fcntl.ioctl(self._fd, _TIOCGPTN, bytes(4)))[0]}"
            os.chown(path, user.uid, -1)
            modes = termios.tcgetattr(self._fd)
            modes[0] |= _IUTF8
            termios.tcsetattr(self._fd, termios.TCSANOW, modes)
            self._set_size()
            variables = {**_DEFAULTS, **processes.environment(user, env)}
            self.process = processes.spawn(command, user=user, cwd=cwd, env=variables, tty=path)
            self.writer = pipes.Writer(os.dup(self._fd))
        except BaseException:
            os.close(self._fd)
            raise
        self.reader = pipes.Reader(self._fd, sink)

    def resize(self, cols: int, rows: int) -> None:
        if checked_size(cols, rows) != self.size and not self.reader.ended.done():
            self.size = cols, rows
            self._set_size()
            if workspace.current.traits.repairs_terminals:
                self.signal_foreground(signal.SIGWINCH)

    def signal_foreground(self, number: int) -> None:
        try:
            group = os.tcgetpgrp(self._fd)
        except OSError:
            group = 0
        if group > 1:
            with suppress(ProcessLookupError):
                os.killpg(group, number)
        else:  # gVisor answers only to a process on that terminal
            process_tree.send(process_tree.find([self.process.mark]), number)

    def close(self) -> None:
        """Hang up the terminal, and send its process SIGHUP."""
        self.writer.close()
        self.reader.close()
        self.process.signal(signal.SIGHUP)

    def _set_size(self) -> None:
        fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", self.size[1], self.size[0], 0, 0))


def checked_size(cols: object, rows: object) -> tuple[int, int]:
    if isinstance(cols, int) and isinstance(rows, int) and 0 < cols <= MAX_SIZE and 0 < rows <= MAX_SIZE:
        return cols, rows
    raise Refusal("EINVAL", f"A terminal has from 1 to {MAX_SIZE} columns and rows.")


def _open_master() -> int:
    try:
        return os.open("/dev/pts/ptmx", os.O_RDWR | os.O_NOCTTY)  # unlike /dev/ptmx, it cannot be removed
    except OSError:
        return os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY)
