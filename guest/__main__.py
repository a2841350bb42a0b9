"""The agent: process 1 of every workspace."""

import asyncio
import gc
import importlib
import os
import pkgutil
import selectors
import signal
import sys

from guest import boot, ops, processes, registry, traits, users, workspace
from guest.server import server

# Linux spares process 1 the signals that it has no handler for, but gVisor does not.
_IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def _host_stream() -> tuple[int, int]:
    if workspace.current.traits.boots_system:
        port = boot.prepare()
        fds = port, port
    else:
        fds = os.dup(0), os.dup(1)
    null = os.open("/dev/null", os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(2, 1)
    os.close(null)
    return fds


async def _serve(read_fd: int, write_fd: int) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(users.threads)
    loop.add_signal_handler(signal.SIGCHLD, processes.reap)
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    await registry.at_start.run()
    await asyncio.to_thread(gc.freeze)  # also leaves a thread ready for when no more can be made
    server.listen(read_fd, write_fd)
    await asyncio.Event().wait()


def main() -> None:
    known = traits.load(workspace.TOOLS) if os.getpid() == 1 else {}
    if len(sys.argv) != 2 or sys.argv[1] not in known:
        sys.exit("The agent runs only as process 1 of a workspace: agent RUNTIME")
    workspace.current.runtime, workspace.current.traits = sys.argv[1], known[sys.argv[1]]
    os.umask(0o022)
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)
    selector = selectors.PollSelector() if workspace.current.traits.avoids_epoll else selectors.DefaultSelector()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        runner.run(_serve(*_host_stream()))


if __name__ == "__main__":
    main()
