"""Archive objects: a file or a flat folder, stored in a bucket.

Under its key are `manifest.json` and the chunks: each 8 MiB of a file that is not all zeros, compressed with Zstandard
and named by its SHA-256. The manifest is written last and removed first, so an object is whole or absent.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from machines.archive import chunks
from machines.archive.buckets import ArchiveError, Bucket

CHUNK_BYTES = 8 * 2**20
MANIFEST = "manifest.json"


def save(bucket: Bucket, key: str, source: Path) -> None:
    """Store a file or a flat folder under `key`.

    It must not change meanwhile. Chunks that an interrupted save has sent are not sent again.
    """
    bucket.delete(f"{key}/{MANIFEST}")
    sent = set(bucket.names(key))

    def send(digest: str, data: bytes) -> None:
        if digest not in sent:
            bucket.put(f"{key}/{digest}", chunks.pack(data))

    manifest = chunks.split(source, CHUNK_BYTES, send)
    if not manifest["files"]:
        raise ArchiveError(f"There is nothing to archive as {key}.")
    for stale in sent - chunks.digests(manifest):
        bucket.delete(f"{key}/{stale}")
    bucket.put(f"{key}/{MANIFEST}", json.dumps(manifest).encode())


def load(bucket: Bucket, key: str, target: Path, has_room: Callable[[], bool] = lambda: True) -> None:
    """Fetch an object to `target`, which must not exist, whole or not at all.

    Every chunk is checked. `has_room` is asked before each, so that the work ends before the disk is full.
    """
    try:
        chunks.join(read_manifest(bucket, key), partial(_fetch, bucket, key, has_room), target)
    except OSError as error:
        raise ArchiveError(f"Could not bring {key} back from the archive: {error.strerror}.") from error


def load_file(bucket: Bucket, key: str, name: str, fd: int, has_room: Callable[[], bool] = lambda: True) -> None:
    """Fetch one file of an object into an empty file that is open."""
    chunks.join_file(read_manifest(bucket, key), name, partial(_fetch, bucket, key, has_room), fd)


def _fetch(bucket: Bucket, key: str, has_room: Callable[[], bool], digest: str) -> bytes:
    if not has_room():
        raise ArchiveError(f"Could not bring {key} back from the archive: the host's disk has no room for it.")
    return read_chunk(bucket, key, digest)


def exists(bucket: Bucket, key: str) -> bool:
    return bucket.get(f"{key}/{MANIFEST}") is not None


def remove(bucket: Bucket, key: str) -> None:
    bucket.delete(f"{key}/{MANIFEST}")
    for name in bucket.names(key):
        bucket.delete(f"{key}/{name}")


def read_manifest(bucket: Bucket, key: str) -> chunks.Manifest:
    if (text := bucket.get(f"{key}/{MANIFEST}")) is None:
        raise ArchiveError(f"The archive store lacks {key}. Check that ROOST_ARCHIVE_URL still names the same store.")
    return chunks.parse(text, key)


def read_chunk(bucket: Bucket, key: str, digest: str) -> bytes:
    if (data := chunks.unpack(bucket.get(f"{key}/{digest}"), digest)) is None:
        raise ArchiveError(f"The archive's copy is damaged: {key}/{digest} is missing or fails its checksum.")
    return data
