"""Tools for files."""

import base64
import codecs
import mimetypes
from contextlib import aclosing

from mcp import types
from pydantic import Field

from accounts.callers import Caller
from common import streams
from common.errors import Conflict, Invalid, TooLarge
from gateways.mcp.registry import MAX_TEXT_CHARACTERS, Answer
from gateways.mcp.workspaces import InWorkspace
from workspaces.agent import guests, rescue
from workspaces.agent.fields import Path, Position
from workspaces.agent.files import editing, entries, schemas, transfer
from workspaces.agent.guests import Guest
from workspaces.agent.replies import malformed_reply

MAX_ENTRIES = 500
MAX_IMAGE_BYTES = 3 * 2**20
_PAGE_BYTES = MAX_TEXT_CHARACTERS - 1000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MORE = "[There are more. Narrow the request.]"


async def _read(guest: Guest, path: str, offset: int, length: int) -> bytes:
    data = bytearray()
    download = await transfer.read(guest, schemas.ReadIn(path=path, offset=offset, length=length))
    async with aclosing(download.chunks) as chunks:
        async for chunk in chunks:
            data += chunk
            if len(data) > length:
                raise malformed_reply()
    return bytes(data)


class ListFiles(InWorkspace):
    """List a folder: each entry's permissions, size in bytes and path."""

    read_only = True

    path: Path = "."
    depth: int = Field(1, ge=1, le=10)

    async def run(self, caller: Caller) -> Answer:
        guest = await rescue.reach(caller, self.workspace)
        found = await entries.list_folder(guest, schemas.ListIn(path=self.path, depth=self.depth, limit=MAX_ENTRIES))
        lines = [f"{entry.permissions} {entry.size_bytes} {entry.path}" for entry in found.items]
        return "\n".join([*lines, _MORE] if found.next_cursor else lines) or "[The folder is empty.]"


class SearchFiles(InWorkspace):
    """Search the text of the files under a folder. Gives path:line:text for each match."""

    read_only = True

    pattern: str = Field(description="A Python regular expression")
    path: Path = "."
    include: schemas.Globs = Field([], description="Only files that match one of these, such as *.py")

    async def run(self, caller: Caller) -> Answer:
        wanted = schemas.GrepIn(regex=True, **self.model_dump(exclude={"workspace"}))
        found = await entries.grep(await guests.reach(caller, self.workspace), wanted)
        lines = [f"{match.path}:{match.line}:{match.text}" for match in found.items]
        return "\n".join([*lines, _MORE] if found.truncated else lines) or "[No matches.]"


class ReadFile(InWorkspace):
    """Read a text file, a page at a time, or look at a PNG, JPEG, GIF or WebP image."""

    read_only = True

    path: Path
    offset: Position = Field(0, description="In bytes, as the previous page said")

    async def run(self, caller: Caller) -> Answer:
        guest = await rescue.reach(caller, self.workspace)
        if (kind := mimetypes.guess_type(self.path)[0]) in _IMAGES:
            if len(data := await _read(guest, self.path, 0, MAX_IMAGE_BYTES + 1)) > MAX_IMAGE_BYTES:
                raise TooLarge(f"An image may have at most {MAX_IMAGE_BYTES} bytes. Scale it down first.")
            return [types.ImageContent(type="image", mime_type=str(kind), data=base64.b64encode(data).decode())]
        data = await _read(guest, self.path, self.offset, _PAGE_BYTES + 1)
        if b"\0" in data:
            raise Invalid("This is not a text file. Look at it with run_command or run_code.")
        if len(data) <= _PAGE_BYTES:
            return data.decode(errors="replace") or "[There is nothing here.]"
        page, used = codecs.utf_8_decode(data[:_PAGE_BYTES], "replace", False)
        return f"{page}\n[The file goes on at offset {self.offset + used}.]"


class WriteFile(InWorkspace):
    """Create or replace a text file. Missing folders are made."""

    destructive = True

    path: Path
    content: str

    async def run(self, caller: Caller) -> Answer:
        guest = await guests.reach(caller, self.workspace)
        entry = await transfer.write(guest, schemas.WriteIn(path=self.path), streams.whole(self.content.encode()))
        return f"Wrote {entry.size_bytes} bytes to {entry.path}."


class EditFile(InWorkspace):
    """Replace one passage of a text file. The passage must occur exactly once, so include enough of its lines."""

    destructive = True

    path: Path
    old: str = Field(min_length=1)
    new: str

    async def run(self, caller: Caller) -> Answer:
        guest = await guests.reach(caller, self.workspace)
        if len(data := await _read(guest, self.path, 0, editing.MAX_BYTES + 1)) > editing.MAX_BYTES:
            raise TooLarge(f"This edits files of at most {editing.MAX_BYTES} bytes. Use run_command.")
        old, new = self.old.encode(), self.new.encode()
        if b"\r\n" in data and b"\r" not in old + new:
            old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        if (count := data.count(old)) != 1:
            raise Conflict(f"old: it occurs {count} times in the file, and must occur once. Nothing was changed.")
        entry = await transfer.write(guest, schemas.WriteIn(path=self.path), streams.whole(data.replace(old, new)))
        return f"Edited {entry.path}."
