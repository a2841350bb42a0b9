"""Serves one call of `sudo`, as root, in a process forked from the agent."""

import array
import fcntl
import gc
import json
import os
import resource
import signal
import socket
import struct
import termios
import threading
from contextlib import suppress
from typing import BinaryIO, NoReturn

from guest import sudo
from guest.sudo import decision, options
from guest.sudo.options import Refusal

_CREDENTIALS = struct.Struct("iII")
_DESCRIPTORS = 4  # the standard streams and the working folder
_MAX_REQUEST_BYTES = 16 * 2**20
_REQUEST_TIMEOUT_S = 30
_FAILED = 1 << 8


def fork(client: socket.socket) -> None:
    """Serve a client in a fork of the agent. A new Python would take a third of a second to load the same modules."""
    if os.fork():
        return
    try:
        _leave_agent(client.fileno())
        status = _serve(client)
        client.sendall(sudo.STATUS.pack(status))
    finally:
        os._exit(0)


def _leave_agent(kept_fd: int) -> None:
    gc.disable()  # the agent's objects would close descriptors that have been reused
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd != kept_fd:
            with suppress(OSError):
                os.close(fd)
    os.setsid()


def _serve(client: socket.socket) -> int:
    client.settimeout(_REQUEST_TIMEOUT_S)
    uid = _take_over(client)
    incoming = client.makefile("rb")
    request = json.loads(incoming.readline(_MAX_REQUEST_BYTES))
    client.settimeout(None)
    try:
        parsed = options.parse(request["arguments"])
        command = decision.decide(uid, parsed, request["env"])
        if isinstance(command, str):
            os.write(1, os.fsencode(f"{command}\n" if command else ""))
            return 0
        os.umask(request["umask"] | 0o022)
        resource.setrlimit(resource.RLIMIT_RSS, request["mark"])
        in_foreground = request["terminal"] and "b" not in parsed.flags
        if in_foreground:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        pid = os.fork() or _execute(command, in_foreground)
    except (Refusal, OSError) as error:
        _print_error(error)
        return _FAILED
    if "b" in parsed.flags:
        return 0
    with suppress(OSError):  # the child does the same, and either may be first
        os.setpgid(pid, pid)
    threading.Thread(target=_forward_signals, args=(incoming, pid), daemon=True).start()
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        client.sendall(sudo.STATUS.pack(status))
    return status


def _take_over(client: socket.socket) -> int:
    """Adopt the caller's streams and folder, and return its uid. gVisor's SO_PEERCRED would give our own."""
    client.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_SPACE(_DESCRIPTORS * 4)
    enclosed = {kind: value for _, kind, value in client.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)[1]}
    stdin, stdout, stderr, folder = array.array("i", enclosed[socket.SCM_RIGHTS])
    for target, fd in enumerate((stdin, stdout, stderr)):
        os.dup2(fd, target)
    os.fchdir(folder)
    return _CREDENTIALS.unpack(enclosed[socket.SCM_CREDENTIALS])[1]


def _execute(command: decision.Command, in_foreground: bool) -> NoReturn:
    try:
        os.setpgid(0, 0)
        if in_foreground:
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            os.tcsetpgrp(0, os.getpid())
            signal.signal(signal.SIGTTOU, signal.SIG_DFL)
        os.setgroups(command.user.groups)
        os.setgid(command.user.gid)
        os.setuid(command.user.uid)
        if command.folder:
            os.chdir(command.folder)
        with suppress(OSError):
            os.execve(command.program, command.argv, command.env)
        with open(command.program, "rb") as program:
            if program.read(2) not in (b"#!", b"\x7fE"):  # a script with no first line of that kind
                os.execve("/bin/sh", ["sh", command.program, *command.argv[1:]], command.env)
        _print_error(f"unable to execute {command.program}")
    except (OSError, ValueError, OverflowError) as error:
        _print_error(error)
    finally:
        os._exit(1)


def _forward_signals(incoming: BinaryIO, group: int) -> None:
    with suppress(OSError):
        while number := incoming.read(1):
            if number[0] in sudo.FORWARDED_SIGNALS:
                os.killpg(group, number[0])


def _print_error(cause: object) -> None:
    os.write(2, os.fsencode(f"sudo: {cause}\n"))
