"""Small text files, for an editor in a page. A save keeps the line endings, and notices someone else's change."""

import hashlib
from dataclasses import dataclass

from common import streams
from common.errors import Conflict, NotFound, TooLarge
from workspaces.agent.files import schemas, transfer
from workspaces.agent.guests import Guest
from workspaces.agent.replies import malformed_reply

MAX_BYTES = 500 * 1024
"""With every line break sent as CRLF, it still fits into a page's request."""


@dataclass(frozen=True)
class Document:
    text: str
    version: str
    crlf: bool = False
    read_only_because: str = ""


async def load(guest: Guest, path: str) -> Document | None:
    """Read a file for the editor, or return None if it is not text."""
    data = await _start_of(guest, path)
    if b"\0" in data:
        return None
    text = data[:MAX_BYTES].decode(errors="replace")
    crlf, reason = "\r\n" in text, ""
    if len(data) > MAX_BYTES:
        reason = f"Only its first {MAX_BYTES // 1024} KiB are shown."
    elif text.encode() != data:
        reason = "It is not UTF-8, so saving it here would change some of its characters."
    elif _with_endings(text, crlf) != text:
        reason = "It has several kinds of line ending, which saving it here would make all alike."
    return Document(text, _version(data), crlf, reason)


async def save(guest: Guest, path: str, edited: Document, *, overwrite: bool = False) -> None:
    """Write an edited file, unless it has changed since `edited.version` was loaded and `overwrite` is off."""
    data = _with_endings(edited.text, edited.crlf).encode()
    if len(data) > MAX_BYTES:
        raise TooLarge(f"The editor saves at most {MAX_BYTES // 1024} KiB. Upload the file instead.")
    if not overwrite:
        try:
            version = _version(await _start_of(guest, path))
        except NotFound:
            version = ""
        if version != edited.version:
            raise Conflict("The file has changed in the workspace since you opened it.", code="file_changed")
    await transfer.write(guest, schemas.WriteIn(path=path), streams.whole(data))


async def _start_of(guest: Guest, path: str) -> bytes:
    data = bytearray()
    async for chunk in (await transfer.read(guest, schemas.ReadIn(path=path, length=MAX_BYTES + 1))).chunks:
        data += chunk
        if len(data) > MAX_BYTES + 1:
            raise malformed_reply()
    return bytes(data)


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _with_endings(text: str, crlf: bool) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n" if crlf else "\n")
