"""Memory images: a guest's RAM as a sparse file, followed by the state of its devices.

An image never changes. QEMU maps it privately, so guests that start from one image share the pages that they have not
written. QEMU could only save such a mapping whole; instead, the next image is a reflink of the last one plus the pages
that the kernel says were written.
"""

import hashlib
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from machines import linux, loop, store
from machines.artifacts import cache
from machines.errors import MachineError

IMAGE = "memory.img"
SHARING_LOCK = "shared-memory"
MAX_STATE_BYTES = 64 * 2**20

_CHUNK_BYTES = 4 * 2**20
# The top byte of an entry in /proc/PID/pagemap. A written page is no longer the file's.
_PRESENT, _SWAPPED, _OF_FILE = 0x80, 0x40, 0x20
_IS_WRITTEN = bytes(bool(flags & (_PRESENT | _SWAPPED) and not flags & _OF_FILE) for flags in range(256))
# Short gaps are bridged, or the file would end up as thousands of one-page extents.
_RUN = re.compile(rb"\x01+(?:\x00{1,8}\x01+)*+")


def create_blank(image: Path, size_bytes: int) -> None:
    image.touch(mode=0o600)
    os.truncate(image, size_bytes)


@contextmanager
def shared(image: Path, lock: Path) -> Iterator[Path]:
    """The one read-only device of an image that has several names. Its pages stay cached while anyone has it open."""
    with ExitStack() as held:
        with cache.locked(lock):
            device = held.enter_context(loop.held(image)) or held.enter_context(loop.attached(image, read_only=True))
        yield device


def save(image: Path, pids: list[int], size_bytes: int, device_state: bytes) -> str:
    """Replace the image that a paused QEMU has mapped with the guest's memory now. Return its seal."""
    pid, address = _find_mapping(pids, size_bytes)
    with store.building(image) as draft:
        store.clone(image, draft)
        with linux.opened(Path(f"/proc/{pid}/mem")) as ram, draft.open("r+b") as file:
            for start, end in _written(pid, address, size_bytes):
                file.seek(start)
                for offset in range(start, end, _CHUNK_BYTES):
                    wanted = min(_CHUNK_BYTES, end - offset)
                    if file.write(os.pread(ram, wanted, address + offset)) != wanted:
                        raise MachineError("QEMU ended while its memory was being saved.")
            file.seek(size_bytes)
            file.write(device_state)
            file.truncate()
    return _seal(device_state)


def device_state(image: Path, size_bytes: int, seal: str) -> bytes:
    """Read the device state at an image's end, and check it against the seal.

    It holds the processor's registers and clock, so it also tells this image from any other.
    """
    try:
        with image.open("rb") as file:
            file.seek(size_bytes)
            state = file.read(MAX_STATE_BYTES)
    except FileNotFoundError:
        raise MachineError("Its memory image is missing.") from None
    if not state:
        raise MachineError("Its memory image is truncated.")
    if _seal(state) != seal:
        raise MachineError("Its memory image is damaged, or is not the one that was saved.")
    return state


def _seal(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()


def _find_mapping(pids: list[int], size_bytes: int) -> tuple[int, int]:
    for pid in pids:
        maps = Path(f"/proc/{pid}/maps").read_bytes()
        for start, end in re.findall(rb"^(\w+)-(\w+) rw-p 0+ \S+ [1-9]", maps, re.MULTILINE):
            if int(end, 16) - int(start, 16) == size_bytes:
                return pid, int(start, 16)
    raise MachineError("The guest's memory was not found in its QEMU.")


def _written(pid: int, address: int, size_bytes: int) -> Iterator[tuple[int, int]]:
    with Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:
        pagemap.seek(address // mmap.PAGESIZE * 8)
        pages = pagemap.read(size_bytes // mmap.PAGESIZE * 8)[7::8].translate(_IS_WRITTEN)
    if len(pages) * mmap.PAGESIZE != size_bytes:
        raise MachineError("QEMU ended while its memory was being saved.")
    return ((run.start() * mmap.PAGESIZE, run.end() * mmap.PAGESIZE) for run in _RUN.finditer(pages))
