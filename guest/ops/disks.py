"""The disks of a microVM, which its own kernel mounts. Each operation can be repeated."""

import asyncio
import errno
import fcntl
import glob
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from guest import boot, workspace
from guest.boot import MS_BIND, MS_NODEV, MS_NOSUID, MS_RDONLY, MS_REMOUNT
from guest.registry import Refusal, operation
from guest.stream import Stream

_ROOT_DEVICE = "/dev/vdb"
_EXT4_IOC_RESIZE_FS = 0x40086610
_SECTOR_BYTES = 512


@operation("disks.root")
async def root(stream: Stream, size_bytes: int, scratch: int | None = None) -> None:
    """Move from the initramfs into the root disk. With `scratch`, the root is read-only and that disk is /tmp."""
    _require_own_disks()
    if not boot.in_initramfs():
        return
    # The template was saved with a stand-in of another size.
    boot.await_device(lambda: _size_bytes(_ROOT_DEVICE) == size_bytes, "The root disk")
    boot.enter_root(_ROOT_DEVICE)
    if scratch is not None:
        boot.make_plain_folder("/tmp")
        boot.mount_disk(_await_disk(scratch), "/tmp", MS_NOSUID | MS_NODEV)
        os.chown("/tmp", 0, 0)
        os.chmod("/tmp", 0o1777)
        _set_root_flags(MS_RDONLY)


@operation("disks.mount")
async def mount(stream: Stream, target: int, path: str, size_bytes: int, read_only: bool = False) -> None:
    """Mount a volume, and grow its file system to `size_bytes`, which finishes a resize that was interrupted."""
    _require_own_disks()
    await asyncio.to_thread(_mount, target, path, size_bytes, read_only)


@operation("disks.unmount")
async def unmount(stream: Stream, target: int) -> None:
    """Unmount a volume and drop its device. Fails with EBUSY while anything uses the disk."""
    _require_own_disks()
    await asyncio.to_thread(_unmount, target)


def _require_own_disks() -> None:
    if not workspace.current.traits.mounts_disks:
        raise Refusal("ENOSYS", "Only a microVM mounts its own disks.")


def _mount(target: int, path: str, size_bytes: int, read_only: bool) -> None:
    device = _await_disk(target)
    if not _mount_points(device):
        boot.mount_disk(device, _make_mount_point(path), MS_NOSUID | MS_NODEV | (MS_RDONLY if read_only else 0))
    if not read_only:
        if _size_bytes(device) != size_bytes:
            boot.write(f"{_scsi_folder(target)}/rescan", "1")
        _grow(device)


def _unmount(target: int) -> None:
    if device := _disk(target):
        for path in reversed(_mount_points(device)):
            boot.unmount(path)
        with suppress(FileNotFoundError):
            os.close(os.open(device, os.O_RDONLY | os.O_EXCL))  # EBUSY if it lives on in another mount namespace
    with suppress(FileNotFoundError):
        boot.write(f"{_scsi_folder(target)}/delete", "1")


def _grow(device: str) -> None:
    with open(device, "rb", buffering=0) as disk:
        superblock = os.pread(disk.fileno(), 1024, 1024)
    (low,), (shift,), (high,) = (struct.unpack_from("<I", superblock, offset) for offset in (0x4, 0x18, 0x150))
    blocks = _size_bytes(device) // (1024 << shift)
    if blocks > (high << 32 | low):
        folder = os.open(_mount_points(device)[0], os.O_RDONLY)
        try:
            fcntl.ioctl(folder, _EXT4_IOC_RESIZE_FS, struct.pack("Q", blocks))
        finally:
            os.close(folder)


def _make_mount_point(path: str) -> str:
    resolved = os.path.realpath(path)
    if resolved == "/" or any(f"{resolved}/".startswith(f"{folder}/") for folder in boot.SYSTEM_FOLDERS):
        raise Refusal("EINVAL", f"Nothing can be mounted at {path}: it leads to the system folder {resolved}.")
    try:
        if not os.path.isdir(resolved):
            with _writable_root():
                os.makedirs(resolved)
    except OSError as error:
        reason = os.strerror(errno.ENOTDIR) if error.errno == errno.EEXIST else error.strerror
        raise Refusal("EINVAL", f"Nothing can be mounted at {path}: {reason}.") from error
    return resolved


@contextmanager
def _writable_root() -> Iterator[None]:
    if not os.statvfs("/").f_flag & os.ST_RDONLY:
        yield
        return
    _set_root_flags(0)
    try:
        yield
    finally:
        _set_root_flags(MS_RDONLY)


def _set_root_flags(flags: int) -> None:
    boot.mount("", "/", flags=MS_REMOUNT | MS_BIND | flags)


def _scsi_folder(target: int) -> str:
    return f"/sys/bus/scsi/devices/0:0:{target}:0"


def _disk(target: int) -> str:
    return "".join(f"/dev/{os.path.basename(name)}" for name in glob.glob(f"{_scsi_folder(target)}/block/*"))


def _await_disk(target: int) -> str:
    def ready() -> str:
        with suppress(OSError):  # it has its name and its node a moment before it can be opened
            os.close(os.open(device := _disk(target), os.O_RDONLY))
            return device
        return ""

    if _mount_points(device := _disk(target)):
        return device
    if not device:  # QEMU announces a new disk, but not one that the guest let go of and is to take again
        boot.write("/sys/class/scsi_host/host0/scan", f"0 {target} 0")
    return boot.await_device(ready, "The volume")


def _mount_points(device: str) -> list[str]:
    return [path for source, path in boot.mounted_disks() if source == device]


def _size_bytes(device: str) -> int:
    with open(f"/sys/block/{os.path.basename(device)}/size", "rb") as size:
        return int(size.read()) * _SECTOR_BYTES
