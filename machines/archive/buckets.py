"""Places that keep small blobs under keys such as `volumes/ID/NAME`."""

import errno
import os
import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import obstore
from obstore.exceptions import BaseError as ObstoreError
from obstore.store import S3Store

from machines import store
from machines.errors import MachineError

KEY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_TIMEOUT_S = 60


class ArchiveError(MachineError):
    """The archive store does not answer, or what it holds is damaged."""


class Bucket(ABC):
    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Store a blob durably, whole or not at all."""

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List the names of the blobs directly under `folder`."""

    @abstractmethod
    def delete(self, key: str) -> None: ...


def bucket(url: str, leaves_bytes: int = 0) -> Bucket:
    """Open `s3://BUCKET/PREFIX`, the path of a folder, or `unix://SOCKET` of a `machines.archive.server`."""
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return S3(url)
    if parts.scheme == "unix":
        return Served(parts.path)
    if url.startswith(("/", "file:///")):
        return Folder(Path(unquote(parts.path) if parts.scheme else url), leaves_bytes)
    raise ArchiveError(f"ROOST_ARCHIVE_URL must be s3://BUCKET/PREFIX or the absolute path of a folder, not {url!r}.")


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ObstoreError, httpx.HTTPError) as error:
        raise ArchiveError(f"The archive store failed: {str(error).partition(chr(10))[0]}") from error


class Folder(Bucket):
    def __init__(self, root: Path, leaves_bytes: int = 0) -> None:
        """`leaves_bytes` stay free on its disk, which may be the one that guests and the database write to."""
        self.root = root
        self._leaves_bytes = leaves_bytes

    def put(self, key: str, data: bytes) -> None:
        with _reported():
            target = self._path(key)
            for folder in reversed([each for each in target.parents if not each.exists()]):
                folder.mkdir(mode=0o700, exist_ok=True)
                store.sync(folder.parent)
            if shutil.disk_usage(target.parent).free - len(data) < self._leaves_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            draft = target.with_name(f".{secrets.token_hex(8)}")  # two hosts may send the same blob at once
            try:
                draft.write_bytes(data)
                store.sync(draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
            store.sync(target.parent)

    def get(self, key: str) -> bytes | None:
        with _reported(), suppress(FileNotFoundError):
            return self._path(key).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        with _reported():
            return [entry.name for entry in _entries(self._folder(folder)) if entry.is_file()]

    def delete(self, key: str) -> None:
        with _reported():
            path = self._path(key)
            path.unlink(missing_ok=True)
            if next(_entries(path.parent), None) is None:
                store.remove(path.parent)

    def _path(self, key: str) -> Path:
        if "/" not in key:
            raise ValueError(f"{key!r} is not a key")
        return self._folder(key)

    def _folder(self, key: str) -> Path:
        if not KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a key")
        return self.root / key


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """List a folder, less its drafts. `glob` would take one that cannot be read for an empty one."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if not entry.name.startswith("."))


class S3(Bucket):
    """A bucket on S3. Its endpoint, region and credentials come from the usual AWS_ variables."""

    def __init__(self, url: str) -> None:
        with _reported():
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": True, "timeout": timedelta(seconds=_TIMEOUT_S)},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_TIMEOUT_S)},
            )

    def put(self, key: str, data: bytes) -> None:
        with _reported():
            obstore.put(self._store, key, data, use_multipart=False)

    def get(self, key: str) -> bytes | None:
        with _reported(), suppress(FileNotFoundError):
            return bytes(obstore.get(self._store, key).bytes())
        return None

    def names(self, folder: str) -> list[str]:
        with _reported():
            found = obstore.list_with_delimiter(self._store, folder)["objects"]
            return [each["path"].rpartition("/")[2] for each in found]

    def delete(self, key: str) -> None:
        with _reported(), suppress(FileNotFoundError):
            obstore.delete(self._store, key)


class Served(Bucket):
    def __init__(self, socket: str) -> None:
        self._socket = socket

    def put(self, key: str, data: bytes) -> None:
        self._request("PUT", key, data)

    def get(self, key: str) -> bytes | None:
        return self._request("GET", key)

    def names(self, folder: str) -> list[str]:
        return (self._request("GET", f"{folder}/") or b"").decode().split()

    def delete(self, key: str) -> None:
        self._request("DELETE", key)

    def _request(self, method: str, path: str, data: bytes = b"") -> bytes | None:
        transport = httpx.HTTPTransport(uds=self._socket, verify=False)  # no TLS here, so spare loading its roots
        with _reported(), httpx.Client(transport=transport, timeout=_TIMEOUT_S, trust_env=False) as client:
            response = client.request(method, f"http://archive/{path}", content=data)
        if response.is_server_error:
            raise ArchiveError(response.text)
        return response.content if response.is_success else None
