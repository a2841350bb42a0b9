"""A workspace's files and folders."""

import builtins
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import IO, Unpack

from roost_client import local_files, local_folders, options
from roost_client.aio import _io
from roost_client.aio.api import AsyncRoutes
from roost_client.local_files import LocalPath, OnProgress
from roost_client.models import Entry, FileEvent, Found, Matches, Replaced
from roost_client.wire import Request, Upload


class AsyncFiles(AsyncRoutes):
    """A workspace's files. A relative path starts in its working folder, and `~` is the user's home."""

    async def read_bytes(self, path: str, **settings: Unpack[options.Read]) -> bytes:
        """Return a file's content. `download` streams one that is too large to hold."""
        return (await self._api.send(Request("GET", self._path, params={"path": path, **settings}))).content

    async def read_text(self, path: str, encoding: str = "utf-8", **settings: Unpack[options.Read]) -> str:
        """Return a file's content as text, with its line endings as they are."""
        return (await self.read_bytes(path, **settings)).decode(encoding)

    async def write(self, path: str, content: str | bytes, **settings: Unpack[options.Write]) -> Entry:
        """Replace a file once the content has arrived whole, and make missing folders. Text is written as UTF-8."""
        data = content.encode() if isinstance(content, str) else content
        upload, params = Upload(lambda: iter([data])), {"path": path, **settings}
        idempotent = not settings.get("append")
        return Entry(await self._api.call("PUT", self._path, params=params, upload=upload, idempotent=idempotent))

    async def upload(
        self,
        source: LocalPath | IO[bytes],
        path: str,
        *,
        on_progress: OnProgress | None = None,
        **settings: Unpack[options.Excluding],
    ) -> None:
        """Stream a local file, folder or open binary file to `path`, which is its new name in full.

        Modes are kept, and in a folder also times and links. A folder is merged into one that exists.
        """
        upload = Upload.of(source, on_progress, settings.pop("exclude", ()))
        route, params = self._path, {"path": path, **settings}
        if isinstance(source, str | os.PathLike):
            if Path(source).is_dir():
                route += "/tar"
            elif Path(source).is_file():
                params["mode"] = f"{Path(source).stat().st_mode & 0o777:03o}"
        await self._api.call("PUT", route, params=params, upload=upload, idempotent=True)

    async def download(
        self,
        path: str,
        destination: LocalPath | IO[bytes],
        *,
        on_progress: OnProgress | None = None,
        **settings: Unpack[options.Excluding],
    ) -> None:
        """Stream a file or folder to `destination`, which is its new name in full, or an open binary file.

        Each local file is replaced only once it is whole. A folder cannot write outside its destination, and goes
        into an open file as a tar.
        """
        entry = await self.stat(path, follow=True, user=settings.get("user"))
        is_folder = entry.type == "directory"

        def save(arriving: Iterator[bytes]) -> None:
            chunks = local_files.counted(arriving, None if is_folder else entry.size_bytes, on_progress)
            if not isinstance(destination, str | os.PathLike):
                destination.writelines(chunks)
            elif is_folder:
                local_folders.unpack(Path(destination), chunks)
            else:
                target = Path(destination)
                target.parent.mkdir(parents=True, exist_ok=True)
                local_files.replace(target, chunks, None if target.exists() else int(entry.mode, 8) & 0o755)

        if is_folder:
            request = Request("GET", f"{self._path}/tar", params={"path": path, **settings})
        else:
            request = Request("GET", self._path, params={"path": path, "user": settings.get("user")})
        response = await self._api.send(request, stream=True)
        async with self._api.reading(response):
            await _io.consume(save, response.aiter_bytes())

    async def stat(self, path: str, *, follow: bool = False, **settings: Unpack[options.AsUser]) -> Entry:
        """Describe a file, or with `follow` what a link leads to. Raises NotFound if there is none."""
        params = {"path": path, "follow": follow, **settings}
        return Entry(await self._api.call("GET", f"{self._path}/stat", params=params))

    async def list(
        self, path: str = ".", *, depth: int = 1, **settings: Unpack[options.AsUser]
    ) -> AsyncIterator[Entry]:
        """Yield what is in a folder, down to `depth`."""
        async for item in self._api.pages(f"{self._path}/list", path=path, depth=depth, **settings):
            yield Entry(item)

    async def mkdir(self, path: str, **settings: Unpack[options.NewFolder]) -> Entry:
        """Make a folder, and any that are missing above it."""
        body, idempotent = {"path": path, **settings}, settings.get("exist_ok", True)
        return Entry(await self._api.call("POST", f"{self._path}/mkdir", body, idempotent=idempotent))

    async def move(
        self, path: str, destination: str, *, overwrite: bool = False, **settings: Unpack[options.AsUser]
    ) -> Entry:
        """Rename a file or folder. `destination` is the new name in full."""
        body = {"path": path, "destination": destination, "overwrite": overwrite, **settings}
        return Entry(await self._api.call("POST", f"{self._path}/move", body))

    async def link(self, path: str, target: str, *, hard: bool = False, **settings: Unpack[options.AsUser]) -> Entry:
        """Make a link at `path` that leads to `target`."""
        body = {"path": path, "target": target, "hard": hard, **settings}
        return Entry(await self._api.call("POST", f"{self._path}/link", body))

    async def update(self, path: str, **changes: Unpack[options.FileChange]) -> Entry:
        """Set a file's mode, owner, size or times."""
        return Entry(await self._api.call("PATCH", self._path, {"path": path, **changes}, idempotent=True))

    async def delete(self, path: str, *, recursive: bool = False, **settings: Unpack[options.AsUser]) -> None:
        """Remove a file or folder. One that is not empty needs `recursive`."""
        await self._api.call("DELETE", self._path, params={"path": path, "recursive": recursive, **settings})

    async def find(self, pattern: str, path: str = ".", **settings: Unpack[options.Find]) -> Found:
        """Search by name, with a glob. One with a slash is matched against the path below `path`."""
        params = {"pattern": pattern, "path": path, **settings}
        return Found(await self._api.call("GET", f"{self._path}/find", params=params))

    async def grep(self, pattern: str, path: str = ".", **settings: Unpack[options.Grep]) -> Matches:
        """Search by content, for plain text unless `regex` is set. Binary files are passed over."""
        params = {"pattern": pattern, "path": path, **settings}
        return Matches(await self._api.call("GET", f"{self._path}/grep", params=params))

    async def replace(
        self, paths: str | Sequence[str], pattern: str, replacement: str, **settings: Unpack[options.Pattern]
    ) -> builtins.list[Replaced]:
        """Replace text in one file or several, and keep their line endings."""
        body = {"paths": [paths] if isinstance(paths, str) else paths, "pattern": pattern, "replacement": replacement}
        done = await self._api.call("POST", f"{self._path}/replace", {**body, **settings})
        return [Replaced(item) for item in done["items"]]

    async def watch(
        self, path: str, *, recursive: bool = False, **settings: Unpack[options.Excluding]
    ) -> AsyncIterator[FileEvent]:
        """Yield `started`, and then each change in a folder. Changes cannot be replayed, so a break is an error."""
        request = Request("GET", f"{self._path}/watch", params={"path": path, "recursive": recursive, **settings})
        async with aclosing(self._api.events(await self._api.send(request, stream=True))) as events:
            async for event in events:
                yield FileEvent(event)
