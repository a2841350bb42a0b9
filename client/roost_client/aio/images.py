"""Images, and the builds that make them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO, Self, Unpack

from roost_client import options
from roost_client.aio.api import AsyncHandle, AsyncRoutes
from roost_client.errors import BuildFailed, Conflict, InvalidRequest, RoostError
from roost_client.local_files import LocalPath, OnProgress
from roost_client.models import BuildInfo, Image, Json
from roost_client.options import Labels
from roost_client.wire import Request, Upload, new_id, route, selectors

OnLog = Callable[[str], object]
"""Is given each piece of a build's log as it is written."""

_BUILDS = "/image-builds"
_NO_WAIT = {"wait": False}


class AsyncBuild(AsyncHandle, BuildInfo):
    """The making of an image. It goes on without this process."""

    async def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = await self._api.call("GET", self._path)
        return self

    async def log(self, *, offset: int = 0) -> AsyncIterator[str]:
        """Yield its log as it is written, until the build ends. A dropped connection is resumed."""
        position = {"offset": offset}
        pages = self._api.follow(lambda: Request("GET", f"{self._path}/log/stream", params=position))
        async with aclosing(pages):
            async for page in pages:
                position["offset"] = page["next_offset"]
                if page["text"]:
                    yield page["text"]
                if page["ended"]:
                    return

    async def wait(self, *, on_log: OnLog | None = None) -> Image:
        """Wait for its end and return the image, or raise BuildFailed."""
        async for text in self.log():
            if on_log:
                on_log(text)
        if (await self.refresh()).state != "ready":
            raise BuildFailed(self.reason, code=self.error_code, details={"build": self.id})
        return Image(await self._api.call("GET", route("images", self.name)))

    async def cancel(self) -> None:
        """Stop the build."""
        self.raw = await self._api.call("POST", f"{self._path}/cancel", idempotent=True)


class AsyncImages(AsyncRoutes):
    """The images that the team can use."""

    async def build(
        self,
        name: str,
        context: LocalPath | None = None,
        *,
        exclude: Sequence[str] = (),
        on_progress: OnProgress | None = None,
        on_log: OnLog | None = None,
        **settings: Unpack[options.NewImage],
    ) -> Image:
        """Make an image from a `dockerfile`, `steps` or a registry's `reference`, and wait for it.

        `context` is a local folder, which is uploaded less what `exclude` matches. Its Dockerfile is the default.
        """
        upload = await self._upload(context, exclude, on_progress, settings)
        try:
            image = await (await self._start(name, upload, settings)).wait(on_log=on_log)
        except (BuildFailed, Conflict, InvalidRequest):  # after any other error, the build may still need its context
            await self._discard(upload)
            raise
        await self._discard(upload)
        return image

    async def start_build(
        self,
        name: str,
        context: LocalPath | None = None,
        *,
        exclude: Sequence[str] = (),
        on_progress: OnProgress | None = None,
        **settings: Unpack[options.NewImage],
    ) -> AsyncBuild:
        """Do as `build` does, but return once the build is queued."""
        return await self._start(name, await self._upload(context, exclude, on_progress, settings), settings)

    async def load(
        self,
        name: str,
        archive: LocalPath | IO[bytes],
        *,
        shared: bool = False,
        on_progress: OnProgress | None = None,
        on_log: OnLog | None = None,
    ) -> Image:
        """Make an image from a local OCI archive, or from what `docker save` writes, and wait for it."""
        params, upload = {"shared": shared, **_NO_WAIT}, Upload.of(archive, on_progress)
        started = await self._api.call("PUT", self._path + route(name), params=params, upload=upload)
        return await AsyncBuild(self._api, _BUILDS, started).wait(on_log=on_log)

    async def get(self, name: str) -> Image:
        """Find an image."""
        return Image(await self._api.call("GET", self._path + route(name)))

    async def list(self, *, labels: Labels = ()) -> AsyncIterator[Image]:
        """Yield the team's images, and the shared and built-in ones."""
        async for item in self._api.pages(self._path, label=selectors(labels)):
            yield Image(item)

    async def delete(self, name: str) -> None:
        """Delete an image. Workspaces that were made from it go on working."""
        await self._api.call("DELETE", self._path + route(name))

    async def get_build(self, id: str) -> AsyncBuild:
        """Find a build."""
        return await AsyncBuild(self._api, _BUILDS, {"id": id}).refresh()

    async def builds(self, *, labels: Labels = ()) -> AsyncIterator[AsyncBuild]:
        """Yield the builds, newest first."""
        async for item in self._api.pages(_BUILDS, label=selectors(labels)):
            yield AsyncBuild(self._api, _BUILDS, item)

    async def _upload(
        self, context: LocalPath | None, exclude: Sequence[str], on_progress: OnProgress | None, body: options.NewImage
    ) -> str | None:
        """Upload a context and return its id. Its Dockerfile goes into `body` if that names no other source."""
        if context is None:
            return None
        if not body.keys() & {"dockerfile", "steps", "reference"}:
            body["dockerfile"] = Path(context, "Dockerfile").read_text(encoding="utf-8-sig")
        return (await self._api.call("POST", "/uploads", upload=Upload.of(context, on_progress, exclude)))["id"]

    async def _start(self, name: str, upload: str | None, settings: options.NewImage) -> AsyncBuild:
        body: Json = {"name": name, "context": [upload] if upload else [], **settings}
        return AsyncBuild(
            self._api, _BUILDS, await self._api.call("POST", self._path, body, params=_NO_WAIT, key=new_id())
        )

    async def _discard(self, upload: str | None) -> None:
        if upload:
            with suppress(RoostError):  # the server drops it after a day in any case
                await self._api.call("DELETE", route("uploads", upload), idempotent=True)
