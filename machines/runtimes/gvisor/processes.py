"""A sandbox as the host sees it: the kernel (`runsc-sandbox`), a file server, and a stub for each guest process."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from machines import loop
from machines.artifacts import system

_KERNEL, _FILE_SERVER = b"runsc-sandbox", b"runsc-gofer"


def holds_deleted_files(pids: Iterable[int]) -> bool:
    """Whether a file or folder is in use that has no name left on the guest's disks, which runsc cannot save."""
    for pid in filter(is_runsc, pids):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):  # closed meanwhile
                found = descriptor.stat()
                on_disk = os.major(found.st_dev) == loop.MAJOR and not stat.S_ISFIFO(found.st_mode)
                if on_disk and not found.st_nlink:
                    return True
    return False


def shield_from_oom(pids: Iterable[int]) -> None:
    """Have the host kill the user's processes before the sandbox's kernel or the agent, however small each one is.

    Lowering a score takes a capability that a host may lack, so the other scores are raised. Stubs that come later are
    forked from one of these, and inherit it.
    """
    for pid in pids:
        with suppress(OSError):  # ended meanwhile
            if not is_runsc(pid) and not is_agent(pid):
                Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def first(pids: Iterable[int], condition: Callable[[int], bool]) -> int:
    for pid in filter(condition, sorted(pids)):
        return pid
    raise ProcessLookupError


def is_kernel(pid: int) -> bool:
    return _read(pid, "cmdline").startswith(_KERNEL)


def is_runsc(pid: int) -> bool:
    """Whether a process is the sandbox's kernel or its file server. A stub has unmapped its command line."""
    return _read(pid, "cmdline").startswith((_KERNEL, _FILE_SERVER))


def is_agent(pid: int) -> bool:
    """Whether a process is the stub of the agent, or of one of its helpers."""
    return not is_runsc(pid) and system.INTERPRETER.encode() in _read(pid, "maps")


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""
