"""Loop devices that clear themselves, and the lock that keeps a disk from being mounted twice.

A loop device holds its backing file open, and with it any `flock` taken on that file. So the lock lasts exactly as
long as the kernel may still write to the disk, whatever happens to the process that took it.
"""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from machines.errors import MachineError
from machines.waiting import wait_until

MAJOR = 7
_CTL_GET_FREE = 0x4C82
_GET_STATUS = 0x4C05
_CONFIGURE = 0x4C0A
_READ_ONLY, _AUTOCLEAR, _DIRECT_IO = 1, 4, 16
_CONFIG = struct.Struct("=I56xI240x")  # struct loop_config: fd and info.lo_flags
_STATUS = struct.Struct("=QQ216x")  # struct loop_info64: lo_device and lo_inode
_ATTEMPTS = 100


@contextmanager
def locked(disk: Path, *, read_only: bool = False, timeout_s: float = 60) -> Iterator[BinaryIO]:
    """Open a disk for one writer or many readers, waiting for an unmount that is still writing it out."""
    with disk.open("rb") if read_only else disk.open("r+b") as file:

        def acquired() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(file, (fcntl.LOCK_SH if read_only else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                return True
            return False

        wait_until(acquired, timeout_s, f"The disk {disk.name} is still mounted elsewhere.")
        yield file


@contextmanager
def attached(disk: Path, *, read_only: bool = False) -> Iterator[Path]:
    """A block device for `disk`. It goes away once this block has ended and nothing has it mounted."""
    # Direct I/O, because the file system on top has a page cache of its own.
    flags = _AUTOCLEAR | _DIRECT_IO | (_READ_ONLY if read_only else 0)
    with locked(disk, read_only=read_only) as backing, Path("/dev/loop-control").open("rb") as control:
        for _ in range(_ATTEMPTS):
            device = _node(fcntl.ioctl(control, _CTL_GET_FREE))
            with device.open("r+b", buffering=0) as handle:
                try:
                    fcntl.ioctl(handle, _CONFIGURE, _CONFIG.pack(backing.fileno(), flags))
                except OSError as error:
                    if error.errno == errno.EBUSY:  # another process took this number first
                        continue
                    raise
                yield device
                return
    raise MachineError("This host has no free loop device.")


@contextmanager
def held(disk: Path) -> Iterator[Path | None]:
    """The device that `disk` is attached to already, if any. It stays attached until this block ends.

    Files are compared by inode: the path that the kernel remembers means nothing outside the namespace it came from,
    and may be a hard link that has been removed.
    """
    wanted = disk.stat()
    for backing in Path("/sys/block").glob("loop*/loop/backing_file"):
        with ExitStack() as holding:
            try:
                if Path(backing.read_text().rstrip("\n").removesuffix(" (deleted)")).name != disk.name:
                    continue
                device = _node(int(backing.parts[3].removeprefix("loop")))
                handle = holding.enter_context(device.open("rb", buffering=0))
                found = _STATUS.unpack(fcntl.ioctl(handle, _GET_STATUS, bytes(_STATUS.size)))
            except OSError:  # detached meanwhile
                continue
            if found == (wanted.st_dev, wanted.st_ino):
                yield device
                return
    yield None


def _node(number: int) -> Path:
    """Inside Docker, /dev does not gain a node when the kernel adds a device."""
    device = Path(f"/dev/loop{number}")
    if not device.exists():
        minor = int(Path(f"/sys/block/loop{number}/dev").read_text().split(":")[1])
        with suppress(FileExistsError):
            os.mknod(device, stat.S_IFBLK | 0o600, os.makedev(MAJOR, minor))
    return device
