"""The folder or S3 prefix that backups are kept in."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machines import archive, store
from machines.archive import ArchiveError, Bucket, Folder
from machines.layout import Layout
from roost.host.errors import HostError

HEADROOM_BYTES = 2**30
"""What a backup leaves free above the store's reserve, where the two share a file system."""
_LEFT_FOR_LOCKS_BYTES = 32 * 2**20  # without a lock, nothing could be removed


class NoRoom(HostError):
    """A place is too full for a backup to go on."""


class Place(Bucket):
    """A bucket whose failures name it, and are not mistaken for those of the archive store."""

    def __init__(self, url: str) -> None:
        if not url or ("://" in url and not url.startswith("s3://")):
            raise HostError(f"Give a folder or s3://BUCKET/PREFIX, not {url or 'an empty name'}.")
        self.url = url if "://" in url else str(Path(url).resolve())
        with self._reported():
            self._bucket = archive.bucket(self.url)

    def __str__(self) -> str:
        return self.url

    def put(self, key: str, data: bytes) -> None:
        with self._reported():
            self._bucket.put(key, data)

    def get(self, key: str) -> bytes | None:
        with self._reported():
            return self._bucket.get(key)

    def names(self, folder: str) -> list[str]:
        with self._reported():
            return self._bucket.names(folder)

    def delete(self, key: str) -> None:
        with self._reported():
            self._bucket.delete(key)

    def sync(self, folder: str) -> None:
        """Make the deletions in a folder outlast a power cut."""
        if isinstance(self._bucket, Folder):
            store.sync(_nearest(self._bucket.root / folder))

    def shares_disk(self, layout: Layout) -> bool:
        """Tell whether one failed disk could take both the backups and the data."""
        if not isinstance(self._bucket, Folder):
            return False
        return bool(_disks(self._bucket.root) & (_disks(layout.data_dir) | _disks(layout.store)))

    def require_room(self, layout: Layout) -> None:
        """Refuse to fill a file system to the brim, and stop well before that if the data is on it too."""
        if not isinstance(self._bucket, Folder):
            return
        folder = _nearest(self._bucket.root)
        shared = _device(folder) in (_device(layout.data_dir), _device(layout.store))
        if shutil.disk_usage(folder).free < (store.RESERVE_BYTES + HEADROOM_BYTES if shared else _LEFT_FOR_LOCKS_BYTES):
            raise NoRoom(f"The disk of {self} is nearly full. Remove backups, or back up elsewhere.")

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except ArchiveError as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise HostError(f"Cannot use {self.url}: {cause}") from error


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


def _device(path: Path) -> int:
    return _nearest(path).stat().st_dev


def _disks(path: Path) -> set[str]:
    """Name the whole disks under a path, through partitions, LVM, RAID and encryption."""

    def under(node: Path) -> set[str]:
        if (node / "partition").exists():
            return under(node.parent)
        return {disk for lower in node.glob("slaves/*") for disk in under(lower.resolve())} or {node.name}

    device = _device(path)
    return under(Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve())
