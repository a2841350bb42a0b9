# Generated from ../aio/images.py by scripts/generate-sync. Edit that file.
"""Images, and the builds that make them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Self, Unpack

from roost_client import options
from roost_client.errors import BuildFailed, Conflict, InvalidRequest, RoostError
from roost_client.local_files import LocalPath, OnProgress
from roost_client.models import BuildInfo, Image, Json
from roost_client.options import Labels
from roost_client.sync.api import Handle, Routes
from roost_client.wire import Request, Upload, new_id, route, selectors

OnLog = Callable[[str], object]
"""Is given each piece of a build's log as it is written."""

_BUILDS = "/image-builds"
_NO_WAIT = {"wait": False}


class Build(Handle, BuildInfo):
    """The making of an image. It goes on without this process."""

    def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = self._api.call("GET", self._path)
        return self

    def log(self, *, offset: int = 0) -> Iterator[str]:
        """Yield its log as it is written, until the build ends. A dropped connection is resumed."""
        position = {"offset": offset}
        pages = self._api.follow(lambda: Request("GET", f"{self._path}/log/stream", params=position))
        with closing(pages):
            for page in pages:
                position["offset"] = page["next_offset"]
                if page["text"]:
                    yield page["text"]
                if page["ended"]:
                    return

    def wait(self, *, on_log: OnLog | None = None) -> Image:
        """Wait for its end and return the image, or raise BuildFailed."""
        for text in self.log():
            if on_log:
                on_log(text)
        if (self.refresh()).state != "ready":
            raise BuildFailed(self.reason, code=self.error_code, details={"build": self.id})
        return Image(self._api.call("GET", route("images", self.name)))

    def cancel(self) -> None:
        """Stop the build."""
        self.raw = self._api.call("POST", f"{self._path}/cancel", idempotent=True)


class Images(Routes):
    """The images that the team can use."""

    def build(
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
        upload = self._upload(context, exclude, on_progress, settings)
        try:
            image = (self._start(name, upload, settings)).wait(on_log=on_log)
        except (BuildFailed, Conflict, InvalidRequest):  # after any other error, the build may still need its context
            self._discard(upload)
            raise
        self._discard(upload)
        return image

    def start_build(
        self,
        name: str,
        context: LocalPath | None = None,
        *,
        exclude: Sequence[str] = (),
        on_progress: OnProgress | None = None,
        **settings: Unpack[options.NewImage],
    ) -> Build:
        """Do as `build` does, but return once the build is queued."""
        return self._start(name, self._upload(context, exclude, on_progress, settings), settings)

    def load(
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
        started = self._api.call("PUT", self._path + route(name), params=params, upload=upload)
        return Build(self._api, _BUILDS, started).wait(on_log=on_log)

    def get(self, name: str) -> Image:
        """Find an image."""
        return Image(self._api.call("GET", self._path + route(name)))

    def list(self, *, labels: Labels = ()) -> Iterator[Image]:
        """Yield the team's images, and the shared and built-in ones."""
        for item in self._api.pages(self._path, label=selectors(labels)):
            yield Image(item)

    def delete(self, name: str) -> None:
        """Delete an image. Workspaces that were made from it go on working."""
        self._api.call("DELETE", self._path + route(name))

    def get_build(self, id: str) -> Build:
        """Find a build."""
        return Build(self._api, _BUILDS, {"id": id}).refresh()

    def builds(self, *, labels: Labels = ()) -> Iterator[Build]:
        """Yield the builds, newest first."""
        for item in self._api.pages(_BUILDS, label=selectors(labels)):
            yield Build(self._api, _BUILDS, item)

    def _upload(
        self, context: LocalPath | None, exclude: Sequence[str], on_progress: OnProgress | None, body: options.NewImage
    ) -> str | None:
        """Upload a context and return its id. Its Dockerfile goes into `body` if that names no other source."""
        if context is None:
            return None
        if not body.keys() & {"dockerfile", "steps", "reference"}:
            body["dockerfile"] = Path(context, "Dockerfile").read_text(encoding="utf-8-sig")
        return (self._api.call("POST", "/uploads", upload=Upload.of(context, on_progress, exclude)))["id"]

    def _start(self, name: str, upload: str | None, settings: options.NewImage) -> Build:
        body: Json = {"name": name, "context": [upload] if upload else [], **settings}
        return Build(self._api, _BUILDS, self._api.call("POST", self._path, body, params=_NO_WAIT, key=new_id()))

    def _discard(self, upload: str | None) -> None:
        if upload:
            with suppress(RoostError):  # the server drops it after a day in any case
                self._api.call("DELETE", route("uploads", upload), idempotent=True)
