"""Pauses the workspace's processes while its host is short of disk, so that files can still be read and deleted.

The host does not rely on this: it freezes a guest whole that goes on writing.
"""

import os
import signal
from contextlib import suppress

from guest import process_tree
from guest.registry import Refusal

_MAX_ROUNDS = 20
_KERNEL_THREAD = 0x200000
_STATE, _PARENT, _FLAGS = 0, 1, 6
_REFUSED = frozenset(
    (
        *("files.write", "files.unpack", "files.replace", "files.mkdir", "files.move", "files.link", "files.change"),
        *("commands.start", "commands.run", "commands.warm", "sessions.create", "terminals.create", "git.run"),
        *("code.run", "code.create", "code.restart", "services.restart"),
    )
)
"""The operations that write, or that start a program which may."""

_stopped: list[int] | None = None
"""Parents before their children. None while the workspace is not held."""


def is_held() -> bool:
    return _stopped is not None


def check(operation: str) -> None:
    """Refuse an operation that must wait until the workspace is let go."""
    if is_held() and operation in _REFUSED:
        raise Refusal(
            "held",
            "The workspace is paused, because its host is short of disk space. Its files can be read and deleted. "
            "It goes on by itself when there is room.",
        )


def begin() -> None:
    """Stop every process, parents first, so that no shell sees its job stop and takes the terminal back."""
    global _stopped
    if _stopped is not None:
        return
    _stopped = []
    for _ in range(_MAX_ROUNDS):
        if not (fresh := _running(but=set(_stopped))):
            return
        _signal(fresh, signal.SIGSTOP)
        _stopped += fresh


def end() -> None:
    """Let those processes go on that `begin` stopped. One that its user had stopped stays so."""
    global _stopped
    _signal((_stopped or [])[::-1], signal.SIGCONT)
    _stopped = None


def _running(but: set[int]) -> list[int]:
    statuses = {pid: fields for pid in process_tree.pids() if (fields := process_tree.status(pid))}

    def depth(pid: int) -> int:
        ancestors = set()
        while pid in statuses and pid not in ancestors:
            ancestors.add(pid)
            pid = int(statuses[pid][_PARENT])
        return len(ancestors)

    running = (
        pid
        for pid, fields in statuses.items()
        if pid not in but and fields[_STATE] not in b"Tt" and not int(fields[_FLAGS]) & _KERNEL_THREAD
    )
    return sorted(running, key=depth)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
