"""System calls that Python 3.11 does not wrap. Each raises `OSError`."""

import ctypes
import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000

MS_RDONLY = 0x1
MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOEXEC = 0x8
MS_REMOUNT = 0x20
MS_NOATIME = 0x400
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SLAVE = 0x80000
MNT_DETACH = 0x2

# Calls added since Linux 5.1 have the same number on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSCONFIG, _FSPICK, _OPENAT2, _MOUNT_SETATTR = 428, 429, 431, 433, 437, 442
_FSPICK_CLOEXEC, _FSPICK_EMPTY_PATH = 0x1, 0x8
_FSCONFIG_SET_STRING, _FSCONFIG_CMD_RECONFIGURE = 1, 7
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 0x1
_MOVE_MOUNT_F_EMPTY_PATH = 0x4
_MOUNT_ATTR_IDMAP = 0x100000
_RESOLVE_NO_MAGICLINKS = 0x2
_RESOLVE_IN_ROOT = 0x10

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def _syscall(*arguments: int | bytes) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def unshare(flags: int) -> None:
    """Move the calling thread, and no other, into new namespaces."""
    _checked(_libc.unshare(flags))


def setns(namespace: Path, kind: int) -> None:
    with namespace.open("rb") as handle:
        _checked(_libc.setns(handle.fileno(), kind))


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    _checked(
        _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    )


def umount(target: Path, flags: int = 0) -> None:
    _checked(_libc.umount2(bytes(target), flags))


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Yield a descriptor, also for what `open` refuses, such as a folder."""
    fd = os.open(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)


def syncfs(folder: Path) -> None:
    with opened(folder) as fd:
        _checked(_libc.syncfs(fd))


def open_in_root(root_fd: int, path: str, flags: int) -> int:
    """Open `path` as a process chrooted at `root_fd` would: no symlink or `..` leads out."""
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS)
    return _syscall(_OPENAT2, root_fd, os.fsencode(path), how, len(how))


def bind_idmapped(source: Path, target: Path, user_namespace_fd: int) -> None:
    """Show the mounts under `source` at `target`, with owners translated as that user namespace does."""
    tree = _syscall(_OPEN_TREE, _AT_FDCWD, bytes(source), _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC)
    try:
        attributes = struct.pack("QQQQ", _MOUNT_ATTR_IDMAP, 0, 0, user_namespace_fd)
        _syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, len(attributes))
        _syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, bytes(target), _MOVE_MOUNT_F_EMPTY_PATH)
    finally:
        os.close(tree)


def reconfigure(root: Path, path: str, option: str, value: str) -> None:
    """Change an option of the file system mounted at `path` under `root`, which may be in another mount namespace."""
    with opened(root) as root_fd, ExitStack() as undo:
        undo.callback(os.close, top := open_in_root(root_fd, path, os.O_PATH))
        undo.callback(os.close, context := _syscall(_FSPICK, top, b"", _FSPICK_CLOEXEC | _FSPICK_EMPTY_PATH))
        _syscall(_FSCONFIG, context, _FSCONFIG_SET_STRING, option.encode(), value.encode(), 0)
        _syscall(_FSCONFIG, context, _FSCONFIG_CMD_RECONFIGURE, 0, 0, 0)


def memory_info() -> dict[str, int]:
    """The bytes of memory that new processes can have without swapping, and those that have yet to be written out."""
    found = re.findall(r"^(MemAvailable|Dirty|Writeback): +(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kib) * 1024 for name, kib in found}
