"""What runs as `sudo`: it stands in for the command toward the caller's shell and terminal."""

import array
import fcntl
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
import termios
import tty
from contextlib import suppress
from typing import NoReturn

from guest import sudo

_CHUNK_BYTES = 65536


class Terminal:
    """A terminal for the command, joined to the caller's. The command is in another session, so it needs its own."""

    def __init__(self) -> None:
        self.master, self.replica = os.openpty()
        self.modes = termios.tcgetattr(0)
        self.typed = b""
        termios.tcsetattr(self.replica, termios.TCSANOW, self.modes)
        os.set_blocking(self.master, False)
        signal.signal(signal.SIGWINCH, lambda *_: self.resize())
        self.take()

    def take(self) -> None:
        tty.setraw(0, termios.TCSANOW)
        self.resize()

    def give_back(self) -> None:
        while self.show():
            pass
        with suppress(termios.error):  # hung up
            termios.tcsetattr(0, termios.TCSANOW, self.modes)

    def resize(self) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def relay_until_readable(self, helper: socket.socket) -> None:
        while True:
            sources = [helper.fileno(), self.master, *([] if self.typed else [0])]
            readable, writable, _ = select.select(sources, [self.master] if self.typed else [], [])
            if helper.fileno() in readable:
                return
            if self.master in readable:
                self.show()
            if writable:
                with suppress(BlockingIOError):
                    self.typed = self.typed[os.write(self.master, self.typed) :]
            if 0 in readable:
                self.typed = os.read(0, _CHUNK_BYTES)

    def show(self) -> bool:
        try:
            output = os.read(self.master, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
        return bool(output)


def main() -> NoReturn:
    for fd in (0, 1, 2):  # a closed one would be taken by the socket
        if not os.path.exists(f"/proc/self/fd/{fd}"):
            os.open(os.devnull, os.O_RDWR)
    helper = socket.socket(socket.AF_UNIX)
    try:
        helper.connect(sudo.ADDRESS)
    except ConnectionRefusedError:  # this disk is now under a runtime that honours setuid
        os.execv("/usr/bin/sudo", ["sudo", *sys.argv[1:]])
    terminal = Terminal() if _owns_terminal() else None
    try:
        _ask(helper, terminal)
        status = _await_command(helper, terminal)
    finally:
        if terminal:
            terminal.give_back()
    if os.WIFSIGNALED(status):
        _die_of_signal(os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


def _owns_terminal() -> bool:
    """Whether sudo has the terminal to itself. In a pipeline or in the background, the keyboard is another's."""
    with suppress(OSError):
        return os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    return False


def _ask(helper: socket.socket, terminal: Terminal | None) -> None:
    streams = [terminal.replica if terminal and os.isatty(fd) else fd for fd in (0, 1, 2)]
    descriptors = array.array("i", [*streams, os.open("/proc/self/cwd", os.O_PATH)])
    credentials = struct.pack("iII", os.getpid(), os.getuid(), os.getgid())
    enclosed = [(socket.SCM_CREDENTIALS, credentials), (socket.SCM_RIGHTS, descriptors.tobytes())]
    request = {
        "arguments": sys.argv[1:],
        "env": dict(os.environ),
        "umask": os.umask(0),
        "mark": resource.getrlimit(resource.RLIMIT_RSS),  # the mark of `guest.process_tree`
        "terminal": terminal is not None,
    }
    helper.sendmsg([b"\0"], [(socket.SOL_SOCKET, kind, value) for kind, value in enclosed])
    helper.sendall(json.dumps(request).encode() + b"\n")


def _await_command(helper: socket.socket, terminal: Terminal | None) -> int:
    """Pass signals on until the command ends, and return its wait status."""

    def forward(number: int, _: object = None) -> None:
        with suppress(OSError):
            helper.send(bytes([number]))

    for number in sudo.FORWARDED_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, forward)
    while True:
        if terminal:
            terminal.relay_until_readable(helper)
        report = helper.recv(sudo.STATUS.size, socket.MSG_WAITALL)
        if not report:
            sys.exit("sudo: the agent's helper ended before the command did")
        (status,) = sudo.STATUS.unpack(report)
        if not os.WIFSTOPPED(status):
            return status
        if terminal:
            terminal.give_back()
        os.kill(os.getpid(), signal.SIGSTOP)
        if terminal:
            terminal.take()
        forward(signal.SIGCONT)


def _die_of_signal(number: int) -> None:
    """End this process by the signal that ended the command.

    A shell ends a loop only when its child dies of the signal, and not when it exits with a code.
    """
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


if __name__ == "__main__":
    main()
