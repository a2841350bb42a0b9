"""The file system that holds disks and saved memory, and durable ways to write to it."""

import fcntl
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from machines import linux, loop, shell
from machines.errors import MachineError, NoRoomError
from machines.layout import FORMAT, Layout

RESERVE_BYTES = 512 * 2**20
"""Held back for the database and for guests' last writes. Roost's own work also leaves this much free."""

_FICLONE = 0x40049409
_FOLDERS = ("images", "machines", "snapshots", "volumes")

_claiming = threading.Lock()
_claims: list[int] = []


def ensure(layout: Layout) -> None:
    """Use the data folder's own file system if it can reflink, else mount an XFS image kept in it."""
    layout.store.mkdir(mode=0o700, parents=True, exist_ok=True)
    image = _image(layout)
    if not image.exists() and not _can_reflink(layout.store):
        _format(image)
    if image.exists() and not layout.store.is_mount():
        _mount(image, layout.store)
    layout.store.chmod(0o700)
    for name in _FOLDERS:
        (layout.store / name).mkdir(exist_ok=True)


def release(layout: Layout) -> None:
    """Unmount the image, if there is one. Guests frozen in place keep it alive, and `ensure` finds it again."""
    if not _image(layout).exists() or not layout.store.is_mount():
        return
    linux.syncfs(layout.store)
    linux.umount(layout.store, linux.MNT_DETACH)
    # Removing a mount point also drops the copies of its mount that other mount namespaces hold.
    with suppress(OSError):
        layout.store.rmdir()


def file_systems(layout: Layout) -> list[Path]:
    """A folder on each file system that the store needs room on. Its image is sparse, so the one under it counts."""
    return [layout.data_dir, layout.store] if _image(layout).exists() else [layout.store]


def free_bytes(layout: Layout) -> int:
    return min(shutil.disk_usage(folder).free for folder in file_systems(layout))


def has_room(layout: Layout, size_bytes: int = 0) -> bool:
    return free_bytes(layout) - sum(_claims) >= size_bytes + RESERVE_BYTES


@contextmanager
def claiming(layout: Layout, size_bytes: int, purpose: str) -> Iterator[None]:
    """Count on room for what the block writes, or raise. No other thread then counts on the same room."""
    with _claiming:
        if not has_room(layout, size_bytes):
            raise NoRoomError(f"The host's disk has no room for {purpose}.")
        _claims.append(size_bytes)
    try:
        yield
    finally:
        _claims.remove(size_bytes)


def clone(source: Path, target: Path) -> None:
    """Make `target` a copy that shares its blocks with `source`. It is durable only after `sync`."""
    with source.open("rb") as original, target.open("wb") as copy:
        os.fchmod(copy.fileno(), 0o600)
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError as error:
            target.unlink()
            raise MachineError(f"Could not copy {source.name}: {error.strerror}.") from error


def sync(*paths: Path) -> None:
    """Flush files, or the entries of folders."""
    for path in paths:
        with linux.opened(path) as fd:
            os.fsync(fd)


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or a flat folder, which then becomes `target`, whole and durably.

    The path is always the same, so that the next attempt clears what a crash left. One builder per target at a time.
    """
    draft = draft_of(target)
    remove(draft)
    try:
        yield draft
        sync(*(draft.iterdir() if draft.is_dir() else ()), draft)
        draft.replace(target)
    finally:
        remove(draft)
    sync(target.parent)


def draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.draft")


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, record: dict[str, Any]) -> None:
    with building(path) as draft:
        draft.write_text(json.dumps({**record, "format": FORMAT}))


def read_json(path: Path) -> dict[str, Any] | None:
    """What `write_json` was given, or None if there is no such file."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise MachineError(f"{path.name} is damaged.") from None
    if (found := record.pop("format", None)) != FORMAT:
        raise MachineError(f"{path.name} has format {found}, and this version of Roost reads format {FORMAT}.")
    return record


def _image(layout: Layout) -> Path:
    return layout.data_dir / "store.img"


def _can_reflink(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as original, tempfile.TemporaryFile(dir=folder) as copy:
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError:
            return False
    return True


def _format(image: Path) -> None:
    with building(image) as draft:
        draft.touch(mode=0o600)
        os.truncate(draft, min(shutil.disk_usage(image.parent).total, 15 * 2**40))  # ext4 files end at 16 TiB
        shell.run("mkfs.xfs", "-q", "-K", "-m", "reflink=1", "-l", "size=64m", draft, timeout_s=300)


def _mount(image: Path, folder: Path) -> None:
    if any(folder.iterdir()):
        raise MachineError(f"{folder} holds files that mounting {image} would hide. Move one of the two away.")
    # A second device over the same image would corrupt it; a second mount of the same device is harmless.
    try:
        with loop.held(image) as existing, nullcontext(existing) if existing else loop.attached(image) as device:
            # `discard` hands deleted blocks back to the host. `nouuid` lets a copy of a data folder run beside it.
            linux.mount(device, folder, "xfs", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOATIME, "discard,nouuid")
    except OSError as error:
        raise MachineError(
            f"Could not mount {image}: {error.strerror}. Roost needs root, loop devices and XFS,"
            " or a data folder on a file system that can reflink."
        ) from error
