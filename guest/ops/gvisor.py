"""What the agent does under gVisor that a Linux kernel does elsewhere: setuid, and the limits on memory and tasks."""

import asyncio
import socket
from contextlib import suppress

from guest import sudo, tasks, watchdog, workspace
from guest.registry import at_setup, at_start
from guest.wire import Message

_AGENT_TASKS = 64


@at_start
def start() -> None:
    if workspace.current.mode == "gvisor":
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(sudo.ADDRESS)
        listener.listen()
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, _serve_sudo, listener)
        tasks.background(watchdog.guard())


@at_setup
def limit_tasks(settings: Message) -> None:
    """RLIMIT_NPROC spares root here."""
    if workspace.current.mode == "gvisor" and "max_processes" in settings:
        with suppress(OSError), open("/sys/fs/cgroup/pids/pids.max", "w") as limit:
            limit.write(str(settings["max_processes"] + _AGENT_TASKS))


def _serve_sudo(listener: socket.socket) -> None:
    from guest.sudo import helper  # on first use, to keep boots short

    with suppress(OSError), listener.accept()[0] as client:
        helper.fork(client)
