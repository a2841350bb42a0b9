"""Sparse raw ext4 files: volumes and root disks."""

import fcntl
import os
from pathlib import Path

from machines import jail, loop, shell, store
from machines.errors import MachineError
from machines.layout import Layout

GIB = 2**30

_GROW_TIMEOUT_S = 600
_FSCK_CLEAN_OR_MENDED = (0, 1, 2)


def create_volume(path: Path, size_gib: int) -> None:
    """An empty disk whose top folder belongs to the guest's usual user. One that exists is left as it is."""
    if path.exists():
        return
    with store.building(path) as draft:
        draft.touch(mode=0o600)
        os.truncate(draft, size_gib * GIB)
        # A new sparse file reads as zeros, so neither the journal nor the inode tables need writing.
        options = "root_owner=1000:1000,assume_storage_prezeroed=1,nodiscard"
        shell.run("mke2fs", "-q", "-t", "ext4", "-b", 4096, "-m", 0, "-E", options, draft)


def grow(path: Path, size_gib: int) -> None:
    """Grow a disk that nothing has mounted. The work is done on a reflink, so a crash leaves the disk as it was."""
    if path.stat().st_size >= size_gib * GIB:
        return
    with loop.locked(path), store.building(path) as draft:
        store.clone(path, draft)
        _enlarge(draft, size_gib)


def sized_image(layout: Layout, image: str, size_gib: int) -> Path:
    """The image's root disk at this size, to be cloned. Grown on first use, and kept beside the image."""
    original = layout.image(image) / "root.img"
    sized = original.with_name(f"root-{size_gib}g.img")
    if sized.exists():
        return sized
    with original.open("rb") as turn:
        if (needed := original.stat().st_size) > size_gib * GIB:
            raise MachineError(f"This image needs a disk of at least {-(-needed // GIB)} GiB.")
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not sized.exists():
            with store.building(sized) as draft:
                store.clone(original, draft)
                _enlarge(draft, size_gib)
    return sized


def _enlarge(path: Path, size_gib: int) -> None:
    disk = {"/disk": path}
    jail.run("e2fsck", "-f", "-y", "/disk", writable=disk, ok=_FSCK_CLEAN_OR_MENDED, timeout_s=_GROW_TIMEOUT_S)
    os.truncate(path, size_gib * GIB)
    jail.run("resize2fs", "/disk", writable=disk, timeout_s=_GROW_TIMEOUT_S)
