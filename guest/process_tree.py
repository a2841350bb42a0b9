"""Finds all that a command has started, in guests that have no cgroups to do it with.

Each command gets a number of its own as its soft limit on resident memory. Linux and gVisor ignore that limit, but
hand it down through fork, exec, setsid and `env -i`.
"""

import itertools
import os
import re
import resource
import signal
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from guest import users

_MAX_ROUNDS = 20
_UNMARKED = resource.getrlimit(resource.RLIMIT_RSS)
_marks = itertools.count(2**50)  # so high that programs which size buffers by it take it for no limit


@contextmanager
def marking() -> Iterator[int]:
    """Give a new mark to the children that are started inside the block, and yield it."""
    try:
        yield set_new_mark(0)
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, _UNMARKED)


def set_new_mark(pid: int) -> int:
    """Give a new mark to a process of the calling thread's user, and so to its children from now on."""
    mark = next(_marks)
    resource.prlimit(pid, resource.RLIMIT_RSS, (mark, _UNMARKED[1]))
    return mark


def pids() -> list[int]:
    """Every process but the agent."""
    with suppress(OSError):
        return [int(name) for name in os.listdir("/proc") if name.isdecimal() and name != "1"]
    return []


def read(pid: int | str, name: str) -> bytes:
    """A file under /proc, or nothing if it is gone."""
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()
    return b""


def status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the process's name."""
    return read(pid, "stat").rpartition(b")")[2].split()


def name(pid: int) -> str:
    return read(pid, "comm").decode(errors="replace").strip()


def mark_of(pid: int) -> int | None:
    found = re.search(rb"Max resident set +(\d+) ", read(pid, "limits"))
    return int(found[1]) if found else None


def working_folder(pid: int, user: users.User) -> str | None:
    """The working folder of one of the user's processes."""
    with suppress(OSError), users.acting_as(user):
        return os.readlink(f"/proc/{pid}/cwd")
    return None


def descriptors() -> Iterator[tuple[int, str, str]]:
    """The process, the link under /proc and its target, for everything that is open."""
    for pid in (1, *pids()):
        with suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    yield pid, f"/proc/{pid}/fd/{fd}", os.readlink(f"/proc/{pid}/fd/{fd}")


def find(marks: Collection[int], session: int | None = None, spare: int | None = None) -> set[int]:
    """The living processes with one of the marks or in the session, and their descendants, since sudo resets limits."""
    children, found = defaultdict(list), []
    for pid in pids():
        fields = status(pid)
        if fields and fields[0] != b"Z" and pid != spare:
            children[int(fields[1])].append(pid)
            if int(fields[3]) == session or mark_of(pid) in marks:
                found.append(pid)
    for pid in found:
        found += children.pop(pid, [])
    return set(found)


def kill(marks: Collection[int], session: int | None = None, spare: int | None = None) -> None:
    """Kill the processes that `find` gives.

    All are stopped first, so that none forks meanwhile or runs on when its child dies.
    """
    stopped: set[int] = set()
    for _ in range(_MAX_ROUNDS):
        if not (fresh := find(marks, session, spare) - stopped):
            break
        send(fresh, signal.SIGSTOP)
        stopped |= fresh
    send(stopped, signal.SIGKILL)


def send(targets: set[int], number: int) -> None:
    for pid in sorted(targets):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
