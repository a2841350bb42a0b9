"""What the agent does under gVisor that a Linux kernel does elsewhere: setuid, and the limits on memory and tasks."""

import asyncio
import errno
import os
import socket
from contextlib import suppress

from guest import sudo, tasks, watchdog, workspace
from guest.registry import at_setup, at_start
from guest.wire import Message

_AGENT_TASKS = 64
_TTY_FD = 1000


@at_start
def start() -> None:
    traits = workspace.current.traits
    if traits.serves_sudo:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(sudo.ADDRESS)
        listener.listen()
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, _serve_sudo, listener)
    if traits.enforces_limits:
        tasks.background(watchdog.guard())
    if traits.repairs_terminals:
        _repair_tty()


@at_setup
def limit_tasks(settings: Message) -> None:
    """Cap the guest's tasks in gVisor's own cgroup, since RLIMIT_NPROC spares root."""
    if workspace.current.traits.enforces_limits and "max_processes" in settings:
        with suppress(OSError), open("/sys/fs/cgroup/pids/pids.max", "w") as limit:
            limit.write(str(settings["max_processes"] + _AGENT_TASKS))


def _repair_tty() -> None:
    """Replace /dev/tty with a link where opening it fails.

    Older releases of gVisor fail every open, and so every password prompt. Processes on a terminal inherit it as one
    more descriptor. For all others the link leads nowhere, as it should.
    """
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError as error:
        if error.errno == errno.EIO:
            with suppress(OSError):
                os.unlink("/dev/tty")
                os.symlink(f"/proc/self/fd/{_TTY_FD}", "/dev/tty")
                workspace.current.tty_fd = _TTY_FD


def _serve_sudo(listener: socket.socket) -> None:
    from guest.sudo import helper  # on first use, to keep boots short

    with suppress(OSError), listener.accept()[0] as client:
        helper.fork(client)
