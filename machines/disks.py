"""Sparse raw ext4 files: volumes and root disks."""

import hashlib
import os
from pathlib import Path

from guest.rescue import needs_recovery
from machines import jail, loop, shell, store

GIB = 2**30

_GROW_TIMEOUT_S = 600
_FSCK_CLEAN_OR_REPAIRED = (0, 1, 2)
_SUPERBLOCK_BYTES = 4096


def create_volume(path: Path, size_gib: int) -> None:
    """Make an empty disk whose top folder belongs to the guest's usual user. One that exists is left as it is."""
    if not path.exists():
        create(path, size_gib * GIB)


def create(path: Path, size_bytes: int, owner: int = 1000) -> None:
    with store.building(path) as draft:
        draft.touch(mode=0o600)
        os.truncate(draft, size_bytes)
        # A new sparse file reads as zeros, so neither the journal nor the inode tables need writing.
        options = f"root_owner={owner}:{owner},assume_storage_prezeroed=1,nodiscard"
        shell.run("mke2fs", "-q", "-t", "ext4", "-b", 4096, "-m", 0, "-E", options, draft)


def replay_journal(path: Path) -> None:
    """Make a disk fit to mount read-only, which it is not if its last writer crashed."""
    if not needs_recovery(path):
        return
    with loop.locked(path):
        jail.run("e2fsck", "-p", "-E", "journal_only", "/disk", writable={"/disk": path}, ok=_FSCK_CLEAN_OR_REPAIRED)


def grow(path: Path, size_gib: int) -> None:
    """Grow a disk that nothing has mounted. The work is done on a reflink, so a crash leaves the disk as it was."""
    if path.stat().st_size >= size_gib * GIB:
        return
    with loop.locked(path), store.building(path) as draft:
        store.clone(path, draft)
        disk = {"/disk": draft}
        jail.run("e2fsck", "-f", "-y", "/disk", writable=disk, ok=_FSCK_CLEAN_OR_REPAIRED, timeout_s=_GROW_TIMEOUT_S)
        os.truncate(draft, size_gib * GIB)
        lazily = {"RESIZE2FS_FORCE_LAZY_ITABLE_INIT": "1"}  # or the new inode tables would take real space
        jail.run("resize2fs", "/disk", writable=disk, env=lazily, timeout_s=_GROW_TIMEOUT_S)


def fingerprint(disk: Path) -> str:
    """A value that tells whether a disk has been used since.

    It survives a copy, but not a mount for writing, a check or a resize: each of those rewrites the superblock.
    """
    try:
        with disk.open("rb") as file:
            return f"{disk.stat().st_size}-{hashlib.sha256(file.read(_SUPERBLOCK_BYTES)).hexdigest()[:16]}"
    except FileNotFoundError:
        return ""
