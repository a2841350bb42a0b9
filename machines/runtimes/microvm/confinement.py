"""What a QEMU process may see and do: a uid of its own, a view of a few files, and no way to change shared memory."""

import errno
import mmap
import os
import stat
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

from machines import jail, store
from machines.runtimes.microvm import memory

_FIRST_UID = 2**25
_ERROR, _ALLOW = 0x50000 | errno.EPERM, 0x7FFF0000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
# Whoever has a read-only loop device open may swap the file behind it, so its ioctls are refused.
_FILTER = (
    (_LOAD, 0, 0, 4),  # the architecture
    (_IF_EQUAL, 0, 6, 0xC000003E),  # x86-64
    (_LOAD, 0, 0, 0),  # the system call
    (_IF_AT_LEAST, 4, 0, 0x40000000),  # x32
    (_IF_EQUAL, 0, 4, 16),  # ioctl
    (_LOAD, 0, 0, 24),  # its request
    (_AND, 0, 0, 0xFFFFFF00),
    (_IF_EQUAL, 0, 1, 0x4C00),  # LOOP_*
    (_RETURN, 0, 0, _ERROR),
    (_RETURN, 0, 0, _ALLOW),
)


class Confinement:
    """Collects one QEMU's descriptors and files. They are held until `held` closes, which must follow the launch."""

    def __init__(self, name: str, slot: int, held: ExitStack) -> None:
        self.uid = _FIRST_UID + slot
        self.fds: list[int] = []
        self._held = held
        self._nodes = node_folder(name)
        self._view: list[str | Path] = []
        held.callback(self.close_fds)

    def give(self, fd: int) -> int:
        """Take over a descriptor, for QEMU to inherit."""
        self.fds.append(fd)
        return fd

    def close_fds(self) -> None:
        while self.fds:
            os.close(self.fds.pop())

    def show_kernel(self, bundle: Path) -> None:
        self._view += ["--perms", "0755", "--dir", "/kernel"]
        for file in bundle.iterdir():
            file.chmod(0o644)
            self._view += ["--ro-bind", file, f"/kernel/{file.name}"]

    def show_device(self, device: Path, inside: str) -> None:
        """Show a device in the jail, through a new node that QEMU's uid owns.

        The node is made under /dev, since only that is sure to honour device nodes.
        """
        found, node = device.stat(), self._nodes / device.name
        self._nodes.mkdir(mode=0o700, exist_ok=True)
        self._held.callback(store.remove, self._nodes)
        node.unlink(missing_ok=True)
        os.mknod(node, stat.S_IFMT(found.st_mode) | 0o600, found.st_rdev)
        os.chown(node, self.uid, self.uid)
        self._view += ["--dev-bind", node, inside]

    def show_memory(self, image: Path, lock: Path) -> None:
        """Show the memory image as /memory.

        QEMU never writes to it, but before version 8.2 insists on opening it for writing. So an image that others use
        too is shown as a read-only loop device, whose cached pages they all share.
        """
        if image.stat().st_nlink > 1:
            device = self._held.enter_context(memory.shared(image, lock))
            if _refuses_shared_writes(device):
                self.show_device(device, "/memory")
                return
            with store.building(image) as own:
                store.clone(image, own)
        os.chown(image, self.uid, self.uid)
        self._view += ["--bind", image, "/memory"]

    def prefix(self) -> list[str | Path]:
        rules = self.give(os.memfd_create("seccomp"))
        os.pwrite(rules, b"".join(struct.pack("HBBI", *instruction) for instruction in _FILTER), 0)
        return jail.prefix(self.uid, *self._view, "--seccomp", str(rules))


def node_folder(name: str) -> Path:
    return Path("/dev") / f".{name}"


def _refuses_shared_writes(device: Path) -> bool:
    """Whether a read-only device refuses a shared, writable mapping.

    Older kernels let its cached pages be changed through one.
    """
    with suppress(OSError), device.open("r+b") as opened, mmap.mmap(opened.fileno(), mmap.PAGESIZE):
        return False
    return True
