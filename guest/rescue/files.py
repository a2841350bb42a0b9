"""The agent's operations that only read, answered from a `Tree`."""

import asyncio
import itertools
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from guest import users, wire, workspace
from guest.filesystem import drafts, entries
from guest.rescue.archive import Archive
from guest.rescue.tree import SUPERUSER, Tree
from guest.stream import Stream
from guest.wire import Message

_SEND_TIMEOUT_S = 600
"""For a caller that has stopped reading."""
_GZIP = 31
_MAX_TABLE_CHUNKS = 4


class Files:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    async def stat(self, stream: Stream, path: str, user: str | None = None, follow: bool = False) -> Message:
        account = self._user(user)
        return self._describe(users.locate(path, account), account, follow)

    async def list_folder(
        self, stream: Stream, path: str, user: str | None = None, depth: int = 1, limit: int = 1000, after: str = ""
    ) -> Message:
        def scan(path: str) -> list[tuple[str, bool]]:
            folder = self._tree.find(path, account)
            names = self._tree.names(folder, account)
            return [(name, depth > 1 and self._tree.child(folder, name, number).is_folder) for name, number in names]

        account = self._user(user)
        path = users.locate(path, account)
        walked = entries.walk(path, depth, after=after.split("/") if after else (), scan=scan)
        return entries.page(path, walked, limit, lambda each: self._describe(each, account))

    async def read(
        self, stream: Stream, path: str, user: str | None = None, offset: int = 0, length: int = 2**63
    ) -> None:
        account = self._user(user)
        file = self._tree.find(users.locate(path, account), account)
        file.require(account, os.R_OK)
        drafts.require_regular(file.path, file.status)
        left = min(max(file.inode.size_bytes - offset, 0), length)
        await stream.note({"size_bytes": left})
        for chunk in file.disk.read(file.inode, offset) if left else ():
            await _send(stream, chunk[:left])
            if (left := left - len(chunk)) <= 0:
                break

    async def pack(
        self, stream: Stream, path: str, user: str | None = None, exclude: tuple[str, ...] = (), compress: bool = False
    ) -> None:
        account = self._user(user)
        folder = self._tree.find(users.locate(path, account), account)
        self._tree.names(folder, account)  # refuse before the first byte
        chunks = Archive(self._tree, account, exclude).pack(folder)
        await _send_all(stream, _gzipped(chunks) if compress else chunks)

    async def export(self, stream: Stream, path: str, name: str) -> None:
        top = self._tree.find(path, SUPERUSER)
        await stream.note({})
        await _send_all(stream, _gzipped(Archive(self._tree, SUPERUSER).pack(top, name)))

    def _describe(self, path: str, user: users.User, follow: bool = False) -> Message:
        node = self._tree.find(path, user, follow=follow)
        entry: Message = entries.describe_status(path, node.status, self._names) | {"attributes": {}}
        if stat.S_ISLNK(node.inode.mode):
            entry |= {"target": entries.printable(node.target), "target_type": None}
            with suppress(OSError):
                real = self._tree.find(path, user)
                entry |= {"real_path": entries.printable(real.path), "target_type": entries.type_of(real.inode.mode)}
        return entry

    def _user(self, spec: str | None) -> users.User:
        return users.find(spec or workspace.current.user, self._table("/etc/passwd"), self._table("/etc/group"))

    @cached_property
    def _names(self) -> entries.Names:
        return entries.Names(self._table)

    def _table(self, path: str) -> bytes:
        try:
            file = self._tree.find(path, SUPERUSER)
        except FileNotFoundError:
            return b""
        return b"".join(itertools.islice(file.disk.read(file.inode), _MAX_TABLE_CHUNKS))


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(1, wbits=_GZIP)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


async def _send_all(stream: Stream, chunks: Iterable[bytes]) -> None:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if len(pending) >= wire.CHUNK_BYTES:
            await _send(stream, bytes(pending))
            pending.clear()
    await _send(stream, bytes(pending))


async def _send(stream: Stream, data: bytes) -> None:
    await asyncio.wait_for(stream.send(data), _SEND_TIMEOUT_S)
