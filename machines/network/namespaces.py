"""Network namespaces, each kept alive by a mount on a file."""

import fcntl
import os
import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from machines import linux, shell
from machines.errors import MachineError

T = TypeVar("T")

SYSCTLS = {"ipv6/conf/default/disable_ipv6": 0, "ipv6/conf/default/accept_dad": 0, "ipv6/conf/default/accept_ra": 0}
ROUTER_SYSCTLS = SYSCTLS | {"ipv6/conf/all/forwarding": 1}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def _on_own_thread(work: Callable[[], T]) -> T:
    """Do `work` on a new thread, since a namespace belongs to a thread and the caller's must stay where it is."""
    with ThreadPoolExecutor(1, "netns") as thread:
        try:
            return thread.submit(work).result()
        except OSError as error:
            raise MachineError(f"The host could not set up the workspace's network: {error}") from error


def exists(path: Path) -> bool:
    return os.path.ismount(path)


def create(path: Path, sysctls: Mapping[str, int], prepare: Callable[[], object] = lambda: None) -> None:
    """Make a namespace at `path`, unless it exists.

    It appears only once `sysctls`, under /proc/sys/net, are set and `prepare` has run in it.
    """

    def make() -> None:
        for name, value in sysctls.items():
            Path("/proc/sys/net", name).write_text(str(value))
        prepare()
        path.touch()
        linux.mount("/proc/thread-self/ns/net", path, flags=linux.MS_BIND)

    if not exists(path):
        inside_new(make)


def inside_new(work: Callable[[], T]) -> T:
    """Do `work` in a new namespace, which lasts as long as anything that `work` opens in it."""

    def enter() -> T:
        linux.unshare(linux.CLONE_NEWNET)
        return work()

    return _on_own_thread(enter)


def inside(path: Path, work: Callable[[], T]) -> T:
    """Do `work` in the namespace at `path`. Sockets that it opens stay there, wherever they are used afterwards."""

    def enter() -> T:
        linux.setns(path, linux.CLONE_NEWNET)
        return work()

    return _on_own_thread(enter)


def raise_loopback() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def ip(path: Path, *commands: str, may_fail: bool = False) -> None:
    ok = (0, 1) if may_fail else (0,)
    inside(path, lambda: shell.run("ip", *["-force"] * may_fail, "-batch", "-", stdin="\n".join(commands), ok=ok))


def remove(path: Path) -> None:
    with suppress(OSError):
        linux.umount(path, linux.MNT_DETACH)
    path.unlink(missing_ok=True)  # which also drops the copies of the mount in other mount namespaces


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with linux.opened(folder) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
