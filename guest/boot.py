"""What PID 1 does in a microVM, where no container runtime has laid out the system for it.

The agent starts in the initramfs and is saved there as a template. Each workspace then enters its own root disk.
"""

import contextlib
import ctypes
import fcntl
import glob
import os
import socket
import struct
import time
from collections.abc import Callable
from typing import TypeVar

from guest import workspace
from guest.registry import at_setup
from guest.wire import Message

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_BIND, MS_MOVE = 0x1, 0x2, 0x4, 0x8, 0x20, 0x1000, 0x2000
SYSTEM_FOLDERS = ("/dev", "/proc", "/sys", "/run", "/.roost")

_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC
_MOUNTS = (
    ("/proc", "proc", _INERT, ""),
    ("/sys", "sysfs", _INERT, ""),
    ("/sys/fs/cgroup", "cgroup2", _INERT, ""),
    ("/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"),
    ("/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"),
    ("/dev/mqueue", "mqueue", _INERT, ""),
    ("/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=20%"),
)
_SYSCTLS = {
    # Or one large allocation is refused, where the other runtimes kill and the result names the limit.
    "vm/overcommit_memory": "1",
    "net/ipv4/ping_group_range": "0 2147483647",
    "net/ipv4/ip_unprivileged_port_start": "0",
}
_GROUP = "/sys/fs/cgroup/workspace"
_AGENT_THREADS = 64
_NEW_ROOT = "/new-root"
_DEVICE_TIMEOUT_S = 60
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_RB_AUTOBOOT = 0x1234567

_libc = ctypes.CDLL(None, use_errno=True)

T = TypeVar("T")


def prepare() -> int:
    """Mount the kernel's file systems, and return the port that leads to the host."""
    for path, kind, flags, options in _MOUNTS:
        os.makedirs(path, exist_ok=True)
        mount(kind, path, kind, flags, options)
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{target}", f"/dev/{name}")
    for device in ("/dev/fuse", "/dev/net/tun"):
        os.chmod(device, 0o666)
    for name, value in _SYSCTLS.items():
        write(f"/proc/sys/{name}", value)
    write("/sys/fs/cgroup/cgroup.subtree_control", "+pids")
    os.mkdir(_GROUP)
    write(f"{_GROUP}/cgroup.procs", "1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # Nothing frees the initramfs when the root changes, and these are most of it.
    for path in ("/busybox", *glob.glob("/modules/*")):
        os.unlink(path)
    return os.open(await_device(lambda: glob.glob("/dev/vport*p1"), "The host's port")[0], os.O_RDWR)


@at_setup
def _limit_processes(settings: Message) -> None:
    """Cap the guest's processes in its cgroup, since the agent's own RLIMIT_NPROC does not bind root."""
    if workspace.current.traits.boots_system and "max_processes" in settings:
        with contextlib.suppress(OSError):  # the guest's root has taken the group apart
            write(f"{_GROUP}/pids.max", str(settings["max_processes"] + _AGENT_THREADS))


def in_initramfs() -> bool:
    return os.major(os.stat("/").st_dev) == 0  # no block device is behind it


def enter_root(device: str) -> None:
    """Mount the root disk, carry the system's mounts over, and make it the root of every thread."""
    os.makedirs(_NEW_ROOT, exist_ok=True)
    mount_disk(device, _NEW_ROOT, 0)
    for path in SYSTEM_FOLDERS:
        make_plain_folder(_NEW_ROOT + path)
    for path in SYSTEM_FOLDERS:
        mount(path, _NEW_ROOT + path, flags=MS_MOVE)
    os.chdir(_NEW_ROOT)
    mount(".", "/", flags=MS_MOVE)
    os.chroot(".")


def power_off() -> None:
    """Leave the disks clean and end the microVM. QEMU is told to exit on a reset, which needs no ACPI."""
    os.sync()
    with contextlib.suppress(OSError):
        for device, path in reversed(mounted_disks()):
            with contextlib.suppress(OSError):  # still open for writing: its journal is replayed at the next boot
                mount(device, path, flags=MS_REMOUNT | MS_RDONLY)
    _libc.reboot(_RB_AUTOBOOT)


def make_plain_folder(path: str) -> None:
    """Make a folder to mount over, replacing any file or link that the image has there."""
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    os.makedirs(path, exist_ok=True)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _check(_libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()), target)


def mount_disk(device: str, target: str, flags: int) -> None:
    # `discard` gives the blocks of deleted files back to the store, where inode tables already read as zeros.
    mount(device, target, "ext4", flags, "" if flags & MS_RDONLY else "discard,noinit_itable")


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), 0), target)


def mounted_disks() -> list[tuple[str, str]]:
    """The device and path of each ext4 mount, oldest first."""
    with open("/proc/self/mounts", "rb") as table:
        rows = [line.split(b" ") for line in table]
    return [(_unescaped(row[0]), _unescaped(row[1])) for row in rows if row[2] == b"ext4"]


def await_device(find: Callable[[], T], name: str) -> T:
    deadline = time.monotonic() + _DEVICE_TIMEOUT_S
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{name} did not appear in the guest.")
        time.sleep(0.005)
    return found


def write(path: str, value: str) -> None:
    with open(path, "wb") as file:
        file.write(value.encode())


def _unescaped(field: bytes) -> str:
    for character in b" \t\n\\":
        field = field.replace(b"\\%03o" % character, bytes([character]))
    return os.fsdecode(field)


def _check(result: int, path: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
