"""The image's users, and acting as one of them.

The files are read directly: libc's lookup would load the image's NSS modules into the agent.
"""

import asyncio
import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from guest import workspace
from guest.filesystem import system_files
from guest.registry import Refusal

T = TypeVar("T")

# Called raw because they then change one thread, where libc's wrappers change all.
_SETGROUPS, _SETRESUID, _SETRESGID = {"x86_64": (116, 117, 119), "aarch64": (159, 147, 149)}[os.uname().machine]
_syscall = ctypes.PyDLL(None, use_errno=True).syscall

threads = ThreadPoolExecutor(16)


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str
    shell: str


def lookup(spec: str | None = None) -> User:
    """Find a user by `name`, `uid`, or either with `:group`, as in an image's USER.

    The default is the workspace's user.
    """
    return find(spec or workspace.current.user, system_files.read("/etc/passwd"), system_files.read("/etc/group"))


@lru_cache(4)
def find(spec: str, passwd: bytes, group_file: bytes) -> User:
    """Do as `lookup` does, in the given contents of /etc/passwd and /etc/group."""
    name, _, group = spec.partition(":")
    name = "0" if name == "root" else name
    entry = next((row for row in _table(passwd, 7) if name in (row[0], row[2]) and row[3].isdecimal()), None)
    if entry is None:
        if not name.isdecimal():
            raise Refusal("unknown_user", f"The workspace has no user named {name}.")
        entry = ["root", "", "0", "0", "", "/root", ""] if name == "0" else [name, "", name, "0", "", "/", ""]
    groups = _table(group_file, 4)
    gid = next((row[2] for row in groups if row[0] == group), group) if group else entry[3]
    if not gid.isdecimal():
        raise Refusal("unknown_user", f"The workspace has no group named {group}.")
    member_of = {int(gid), *(int(row[2]) for row in groups if entry[0] in row[3].split(","))}
    return User(entry[0], int(entry[2]), int(gid), tuple(sorted(member_of)), entry[5] or "/", entry[6])


def group_names(gid: int) -> list[str]:
    return [row[0] for row in _table(system_files.read("/etc/group"), 4) if int(row[2]) == gid]


def resolve(path: str, user: User) -> str:
    """Make a path absolute. `~` is the user's home, and a relative path starts in the workspace's folder."""
    if path == "~" or path.startswith("~/"):
        return user.home + path[1:]
    return os.path.join(workspace.current.workdir or user.home, path)


def locate(path: str, user: User) -> str:
    """Make a path absolute, and drop `.` and repeated slashes.

    `..` stays, because after a link it does not mean the folder before it.
    """
    return "/" + "/".join(part for part in resolve(path, user).split("/") if part not in ("", "."))


@contextmanager
def acting_as(user: User) -> Iterator[None]:
    """Give this thread the user's rights. Never await inside. A program started meanwhile cannot regain root's."""
    try:
        _become(user.uid, user.gid, user.groups)
        yield
    finally:
        _call(_SETRESUID, 0, 0, 0)
        _become(0, 0, ())


async def run_as(user: User, function: Callable[..., T], *args: Any) -> T:
    """Do blocking work on a thread that has the user's rights."""

    def work() -> T:
        with acting_as(user):
            return function(*args)

    return await asyncio.get_running_loop().run_in_executor(threads, work)


def _become(uid: int, gid: int, groups: tuple[int, ...]) -> None:
    _call(_SETGROUPS, len(groups), (ctypes.c_uint * len(groups))(*groups))
    _call(_SETRESGID, gid, gid, 0)
    _call(_SETRESUID, uid, uid, 0)


def _call(number: int, *args: object) -> None:
    if _syscall(number, *args):
        raise OSError(ctypes.get_errno(), f"Cannot act as that user: {os.strerror(ctypes.get_errno())}")


def _table(content: bytes, columns: int) -> list[list[str]]:
    rows = (line.split(":") for line in os.fsdecode(content).splitlines())
    return [row for row in rows if len(row) >= columns and row[2].isdecimal()]
