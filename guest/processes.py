"""Starting and reaping. The agent collects every child itself, so `subprocess` cannot be used in it."""

import asyncio
import errno
import os
import resource
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from guest import process_tree, users, workspace
from guest.registry import Refusal
from guest.users import User

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ALL_SIGNALS = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]

_children: dict[int, "Process"] = {}
spawned = asyncio.Event()
"""Set by each `spawn`."""


class Process:
    """The leader of a new session."""

    def __init__(self, pid: int, mark: int) -> None:
        self.pid = pid
        self.mark = mark
        self.exited: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def wait(self) -> int:
        """The exit code, or minus the signal that ended it."""
        return await asyncio.shield(self.exited)

    def signal(self, number: int) -> None:
        """Signal the process's group."""
        if not self.exited.done():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def kill(self) -> None:
        """Kill the process and all its descendants, also those that left its session or lost their parent."""
        process_tree.kill([self.mark], None if self.exited.done() else self.pid)


def environment(user: User, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    basics = {"PATH": _PATH, "HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    if user.shell:
        basics["SHELL"] = user.shell
    return {**basics, **workspace.current.env, **(extra or {})}


def shell() -> str:
    """The shell that runs command strings."""
    for path in ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh"):
        if os.access(path, os.X_OK):
            return path
    raise Refusal("no_shell", "The workspace has neither bash nor /bin/sh. Give the command as a list of arguments.")


def spawn(
    command: str | Sequence[str],
    *,
    user: User | None = None,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    fds: Mapping[int, int] | None = None,
    tty: str | None = None,
    inherit_env: bool = True,
) -> Process:
    """Start a shell string or an argv.

    `fds` maps the child's descriptors to the agent's. The standard ones that it leaves out lead to the terminal at the
    path `tty`, or else to /dev/null.
    """
    user = user or users.lookup()
    argv = [shell(), "-c", command] if isinstance(command, str) else list(command)
    if not argv or not argv[0]:
        raise Refusal("EINVAL", "The command is empty.")
    variables = environment(user, env) if inherit_env else dict(env or {})
    with ExitStack() as undo:
        actions = _file_actions(fds or {}, tty, undo)
        mark = undo.enter_context(process_tree.marking())
        undo.callback(os.chdir, "/")
        # posix_spawn copies no memory and runs no Python, but cannot change user or folder: the child inherits both.
        with users.acting_as(user):
            _enter(cwd, user)
            program = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=variables.get("PATH", _PATH))
            if program is None:
                raise FileNotFoundError(errno.ENOENT, "No such program", argv[0])
            try:
                pid = os.posix_spawn(
                    program, argv, variables, file_actions=actions, setsid=True, setsigdef=_ALL_SIGNALS
                )
            except BlockingIOError:
                raise Refusal("EAGAIN", "The workspace has reached its limit of processes.") from None
            except ValueError as error:
                raise Refusal("EINVAL", f"The command or its environment is not valid: {error}.") from None
    process = _children[pid] = Process(pid, mark)
    _expose_to_oom_killer(pid)
    spawned.set()
    return process


def exit_code(status: int) -> int:
    """Turn a status into the exit code that a shell would report."""
    return status if status >= 0 else 128 - status


def reap() -> None:
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            if (process := _children.pop(found[0], None)) and not process.exited.done():
                process.exited.set_result(os.waitstatus_to_exitcode(found[1]))


def has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def limit_count(max_processes: int) -> None:
    """Limit the processes of each user.

    The runtime's own limit is a little higher, which leaves the agent room for its threads.
    """
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    soft = max_processes if hard == resource.RLIM_INFINITY else min(max_processes, hard)
    resource.setrlimit(resource.RLIMIT_NPROC, (soft, hard))


def _enter(cwd: str | None, user: User) -> None:
    if cwd:
        try:
            return os.chdir(users.resolve(cwd, user))
        except OSError as error:
            raise Refusal("bad_cwd", f"Cannot run in {cwd}: {error.strerror}.") from None
    for folder in (workspace.current.workdir, user.home):
        with suppress(OSError):
            return os.chdir(folder)
    return None


def _file_actions(fds: Mapping[int, int], tty: str | None, undo: ExitStack) -> list[tuple]:
    sources = dict(fds)
    for target, source in fds.items():
        while source <= max(fds):  # else it could be overwritten before its turn
            source = sources[target] = os.dup(source)
            undo.callback(os.close, source)
    # A session leader that opens a terminal gets it as its controlling one. The agent's own input is /dev/null.
    actions: list[tuple] = [(os.POSIX_SPAWN_OPEN, 0, tty, os.O_RDWR, 0)] if tty else []
    actions += [(os.POSIX_SPAWN_DUP2, 0, target) for target in (1, 2) if target not in fds]
    if tty and workspace.current.tty_fd:
        actions.append((os.POSIX_SPAWN_DUP2, 0, workspace.current.tty_fd))
    return actions + [(os.POSIX_SPAWN_DUP2, source, target) for target, source in sources.items()]


def _expose_to_oom_killer(pid: int) -> None:
    """Have the kernel pick any command before the agent. Children inherit this, but for those already born."""
    with suppress(OSError):
        with open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
        for child in process_tree.read(pid, f"task/{pid}/children").split():
            _expose_to_oom_killer(int(child))
