"""Archive objects: a file or a flat folder, stored in a bucket.

Under its key are `manifest.json` and the chunks: each 8 MiB of a file that is not all zeros, compressed with Zstandard
and named by its SHA-256. The manifest is written last and removed first, so an object is whole or absent.
"""

import errno
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import zstandard

from machines import linux, store
from machines.archive.buckets import KEY, ArchiveError, Bucket
from machines.layout import FORMAT

T = TypeVar("T")

CHUNK_BYTES = 8 * 2**20
_HOLE = bytes(64 * 1024)
_MANIFEST = "manifest.json"
_THREADS = 4


def save(bucket: Bucket, key: str, source: Path) -> None:
    """Store a file or a flat folder under `key`.

    It must not change meanwhile. Chunks that an interrupted save has sent are not sent again.
    """
    bucket.delete(f"{key}/{_MANIFEST}")
    sent = set(bucket.names(key))

    def send(fd: int, offset: int) -> tuple[int, str]:
        data = os.pread(fd, CHUNK_BYTES, offset)
        if data == bytes(len(data)):
            return offset, ""
        if (digest := hashlib.sha256(data).hexdigest()) not in sent:
            bucket.put(f"{key}/{digest}", zstandard.compress(data, 1))
        return offset, digest

    files: dict[str, Any] = {}
    for path in sorted(source.glob("[!.]*")) if source.is_dir() else [source]:
        with linux.opened(path) as fd:
            chunks = [chunk for chunk in _each(partial(send, fd), _offsets_with_data(fd)) if chunk[1]]
        files[path.name] = {"size_bytes": path.stat().st_size, "chunks": chunks}
    if not files:
        raise ArchiveError(f"There is nothing to archive as {key}.")
    for stale in sent - {digest for file in files.values() for _, digest in file["chunks"]}:
        bucket.delete(f"{key}/{stale}")
    manifest = {"format": FORMAT, "folder": source.is_dir(), "files": files}
    bucket.put(f"{key}/{_MANIFEST}", json.dumps(manifest).encode())


def load(bucket: Bucket, key: str, target: Path) -> None:
    """Fetch an object to `target`, which must not exist, whole or not at all. Every chunk is checked."""
    manifest = _manifest(bucket, key)

    def fetch(fd: int, chunk: tuple[int, str]) -> None:
        offset, digest = chunk
        try:
            data = zstandard.decompress(bucket.get(f"{key}/{digest}") or b"", CHUNK_BYTES)
        except zstandard.ZstdError:
            data = b""
        if hashlib.sha256(data).hexdigest() != digest:
            raise ArchiveError(f"The archive's copy is damaged: {key}/{digest} is missing or fails its checksum.")
        for start in range(0, len(data), len(_HOLE)):
            if (piece := data[start : start + len(_HOLE)]) != _HOLE and os.pwrite(fd, piece, offset + start) < len(
                piece
            ):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    try:
        with store.building(target) as draft:
            if manifest["folder"]:
                draft.mkdir()
            for name, file in manifest["files"].items():
                with (draft / name if manifest["folder"] else draft).open("wb") as output:
                    os.fchmod(output.fileno(), 0o600)
                    output.truncate(file["size_bytes"])
                    _each(partial(fetch, output.fileno()), file["chunks"])
    except OSError as error:
        raise ArchiveError(f"Could not bring {key} back from the archive: {error.strerror}.") from error


def exists(bucket: Bucket, key: str) -> bool:
    return bucket.get(f"{key}/{_MANIFEST}") is not None


def remove(bucket: Bucket, key: str) -> None:
    bucket.delete(f"{key}/{_MANIFEST}")
    for name in bucket.names(key):
        bucket.delete(f"{key}/{name}")


def _manifest(bucket: Bucket, key: str) -> dict[str, Any]:
    if (text := bucket.get(f"{key}/{_MANIFEST}")) is None:
        raise ArchiveError(f"The archive store lacks {key}. Check that ROOST_ARCHIVE_URL still names the same store.")
    try:
        manifest = json.loads(text)
        if manifest["format"] != FORMAT:
            raise ArchiveError(f"{key} has format {manifest['format']}, and this Roost reads format {FORMAT}.")
        if all(KEY.fullmatch(name) and "/" not in name for name in manifest["files"]):
            return manifest
    except (ValueError, KeyError, TypeError):
        pass
    raise ArchiveError(f"The archive's copy is damaged: {key}/{_MANIFEST} cannot be read.")


def _offsets_with_data(fd: int) -> Iterator[int]:
    offset = 0
    while True:
        try:
            offset = os.lseek(fd, offset, os.SEEK_DATA) // CHUNK_BYTES * CHUNK_BYTES
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            raise
        yield offset
        offset += CHUNK_BYTES


def _each(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Do the work for each item on a few threads. After a failure, what has not begun is dropped."""
    with ThreadPoolExecutor(_THREADS, "archive") as threads:
        return list(threads.map(work, items))
