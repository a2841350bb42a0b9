"""Cutting a file or a flat folder into chunks, and putting it together again. Archives and backups share this.

Holes are never read, so the time goes by what a disk holds and not by its size. A manifest lists each file's size and
the offset and SHA-256 of each chunk that is not all zeros.
"""

import errno
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import zstandard

from machines import linux, store
from machines.archive.buckets import KEY, ArchiveError
from machines.layout import FORMAT

T = TypeVar("T")
Manifest = dict[str, Any]
Keep = Callable[[str, bytes], None]
"""Takes a chunk's digest and its bytes. Several threads call it at once."""

_HOLE = bytes(64 * 1024)
_THREADS = 4
_QUEUED = 256


def split(source: Path, chunk_bytes: int, keep: Keep) -> Manifest:
    """Hand each chunk of `source` to `keep`, and return the manifest. The source must not change meanwhile."""

    def cut(fd: int, offset: int) -> tuple[int, str]:
        data = os.pread(fd, chunk_bytes, offset)
        if data == bytes(len(data)):
            return offset, ""
        keep(digest := digest_of(data), data)
        return offset, digest

    files: dict[str, Any] = {}
    for path in sorted(source.glob("[!.]*")) if source.is_dir() else [source]:
        with linux.opened(path) as fd:
            chunks = [chunk for chunk in each(partial(cut, fd), _offsets_with_data(fd, chunk_bytes)) if chunk[1]]
        files[path.name] = {"size_bytes": path.stat().st_size, "chunks": chunks}
    return {"format": FORMAT, "folder": source.is_dir(), "files": files}


def join(manifest: Manifest, fetch: Callable[[str], bytes], target: Path) -> None:
    """Write what a manifest lists to `target`, which must not exist: sparse, and whole or not at all."""
    with store.building(target) as draft:
        if manifest["folder"]:
            draft.mkdir()
        for name in manifest["files"]:
            with (draft / name if manifest["folder"] else draft).open("wb") as output:
                os.fchmod(output.fileno(), 0o600)
                join_file(manifest, name, fetch, output.fileno())


def join_file(manifest: Manifest, name: str, fetch: Callable[[str], bytes], fd: int) -> None:
    """Write one of a manifest's files into an empty file that is open."""

    def write(chunk: tuple[int, str]) -> None:
        offset, data = chunk[0], fetch(chunk[1])
        for start in range(0, len(data), len(_HOLE)):
            piece = data[start : start + len(_HOLE)]
            if piece != _HOLE and os.pwrite(fd, piece, offset + start) < len(piece):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if (file := manifest["files"].get(name)) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    os.ftruncate(fd, file["size_bytes"])
    each(write, file["chunks"])


def parse(text: bytes, key: str) -> Manifest:
    """Read the manifest of the object `key`, refusing a file name that would lead out of its folder."""
    try:
        manifest = json.loads(text)
        if manifest["format"] != FORMAT:
            raise ArchiveError(f"{key} has format {manifest['format']}, and this Roost reads format {FORMAT}.")
        if all(KEY.fullmatch(name) and "/" not in name for name in manifest["files"]):
            return manifest
    except (ValueError, KeyError, TypeError):
        pass
    raise ArchiveError(f"The stored copy is damaged: the manifest of {key} cannot be read.")


def digests(manifest: Manifest) -> set[str]:
    return {digest for file in manifest["files"].values() for _, digest in file["chunks"]}


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack(data: bytes) -> bytes:
    return zstandard.compress(data, 1)


def unpack(blob: bytes | None, digest: str) -> bytes | None:
    """Undo `pack`. Return None if the blob is missing, or is not the chunk with this digest."""
    try:
        data = zstandard.decompress(blob or b"")
    except (zstandard.ZstdError, MemoryError):  # a damaged header may claim any size
        return None
    return data if digest_of(data) == digest else None


def each(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Do the work for each item on a few threads. After a failure, what has not begun is dropped."""
    results: list[T] = []
    remaining = iter(items)
    with ThreadPoolExecutor(_THREADS, "archive") as threads:
        while batch := list(itertools.islice(remaining, _QUEUED)):
            results += threads.map(work, batch)
    return results


def _offsets_with_data(fd: int, chunk_bytes: int) -> Iterator[int]:
    offset = 0
    while True:
        try:
            offset = os.lseek(fd, offset, os.SEEK_DATA) // chunk_bytes * chunk_bytes
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            raise
        yield offset
        offset += chunk_bytes
