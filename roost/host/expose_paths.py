"""Runs a command so that it can reach paths under closed folders.

Usage: `python -m roost.host.expose_paths PATH... -- COMMAND...`

An unprivileged process cannot reach a checkout or an interpreter under /root, and opening /root to it would be wrong.
So, in a mount namespace of its own, each closed ancestor is covered with an empty tmpfs, and the paths are bound back
in their places.
"""

import contextlib
import os
import re
import stat
import sys
from pathlib import Path

from machines import linux


def closed_ancestor(path: Path) -> Path | None:
    """The outermost folder above this path that other users cannot pass through."""
    return next((above for above in reversed(path.parents) if not above.stat().st_mode & stat.S_IXOTH), None)


def _drop_guest_mounts(paths: list[Path]) -> None:
    """Unmount this namespace's copies of loop and namespace mounts.

    Such a copy would keep a store or a network namespace alive after the host has let go of it.
    """
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        source, escaped, kind = line.split()[:3]
        target = Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)))
        needed = any(path.is_relative_to(target) for path in paths)
        if (source.startswith(b"/dev/loop") or kind == b"nsfs") and not needed:
            with contextlib.suppress(OSError):  # it went with its parent
                linux.umount(target, linux.MNT_DETACH)


def expose(paths: list[Path]) -> None:
    linux.unshare(linux.CLONE_NEWNS)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SLAVE)
    _drop_guest_mounts(paths)
    hidden = {path: ancestor for path in paths if (ancestor := closed_ancestor(path))}
    sources = {path: Path(f"/proc/self/fd/{os.open(path, os.O_PATH)}") for path in sorted(hidden)}
    for ancestor in set(hidden.values()):
        linux.mount("tmpfs", ancestor, "tmpfs", options="mode=0755,size=1m")
    for path, source in sources.items():
        if path.exists():
            continue  # it came back with a folder above it
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir() if source.is_dir() else path.touch()
        linux.mount(source, path, flags=linux.MS_BIND)


if __name__ == "__main__":
    divide = sys.argv.index("--")
    expose([Path(path) for path in sys.argv[1:divide]])
    os.execvp(sys.argv[divide + 1], sys.argv[divide + 1 :])
