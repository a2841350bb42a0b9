"""Run a command with a way to folders whose ancestors are closed: `reveal.py FOLDER... -- COMMAND...`.

An unprivileged process cannot reach a checkout or an interpreter under /root, and opening /root to it would be wrong.
So, in a mount namespace of its own, each closed ancestor is covered with an empty tmpfs, and the folders are bound back
in their places. This file runs as a script and imports the standard library alone.
"""

import ctypes
import os
import re
import stat
import sys
from pathlib import Path

CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
MNT_DETACH = 2

_libc = ctypes.CDLL(None, use_errno=True)


def closed_ancestor(folder: Path) -> Path | None:
    """The outermost folder above this one that other users cannot pass through."""
    return next((above for above in reversed(folder.parents) if not above.stat().st_mode & stat.S_IXOTH), None)


def _check(result: int, action: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), f"{action}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: Path, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    _check(_libc.mount(source.encode(), bytes(target), kind, ctypes.c_ulong(flags), options), f"mount {target}")


def _drop_guest_mounts(folders: list[Path]) -> None:
    """A copy of a guest's mount would keep its disk or its network namespace alive after the host has let go."""
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        source, escaped, kind = line.split()[:3]
        target = Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)))
        needed = any(folder.is_relative_to(target) for folder in folders)
        if (source.startswith(b"/dev/loop") or kind == b"nsfs") and not needed:
            _libc.umount2(bytes(target), MNT_DETACH)  # fails only for one that went with its parent


def reveal(folders: list[Path]) -> None:
    _check(_libc.unshare(CLONE_NEWNS), "unshare")
    _mount("none", Path("/"), None, MS_REC | MS_SLAVE)
    _drop_guest_mounts(folders)
    hidden = {folder: ancestor for folder in folders if (ancestor := closed_ancestor(folder))}
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(hidden)}
    for ancestor in set(hidden.values()):
        _mount("tmpfs", ancestor, b"tmpfs", 0, b"mode=0755,size=1m")
    for folder, handle in handles.items():
        folder.mkdir(parents=True, exist_ok=True)
        _mount(f"/proc/self/fd/{handle}", folder, None, MS_BIND)


if __name__ == "__main__":
    divide = sys.argv.index("--")
    reveal([Path(folder) for folder in sys.argv[1:divide]])
    os.execvp(sys.argv[divide + 1], sys.argv[divide + 1 :])
