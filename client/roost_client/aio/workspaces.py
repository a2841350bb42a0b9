"""Workspaces and their lifecycle."""

import builtins
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self, Unpack

from roost_client import options
from roost_client.aio.api import AsyncApi, AsyncRoutes
from roost_client.aio.code import AsyncCode
from roost_client.aio.commands import AsyncCommands, AsyncSessions, execute
from roost_client.aio.files import AsyncFiles
from roost_client.aio.git import AsyncRepository
from roost_client.aio.previews import AsyncPreviews
from roost_client.aio.snapshots import AsyncSnapshotSource
from roost_client.aio.sockets import AsyncSocket
from roost_client.aio.terminals import AsyncTerminals
from roost_client.errors import NotFound
from roost_client.models import ExecResult, Json, Setup, SnapshotInfo, VolumeInfo, WorkspaceInfo
from roost_client.options import CommandLine, Labels
from roost_client.wire import id_of, new_id, route, selectors

_WORKSPACES = "/workspaces"


class AsyncWorkspace(AsyncSnapshotSource, WorkspaceInfo):
    """A Linux machine that lasts. Using it wakes it from a suspend.

    Leaving a `with` block deletes it only if it was created with `delete_on_exit`.
    """

    def __init__(self, api: AsyncApi, raw: Json, delete_on_exit: bool = False) -> None:
        super().__init__(api, _WORKSPACES, raw)
        self._delete_on_exit = delete_on_exit

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._delete_on_exit:
            with suppress(NotFound):
                await self.delete()

    @property
    def commands(self) -> AsyncCommands:
        """Commands in the background, whose output can be streamed."""
        return AsyncCommands(self._api, f"{self._path}/commands")

    @property
    def sessions(self) -> AsyncSessions:
        """Shells that keep their state between commands."""
        return AsyncSessions(self._api, f"{self._path}/sessions")

    @property
    def terminals(self) -> AsyncTerminals:
        """Lasting terminals, and links to them."""
        return AsyncTerminals(self._api, self._path)

    @property
    def files(self) -> AsyncFiles:
        """Files and folders."""
        return AsyncFiles(self._api, f"{self._path}/files")

    @property
    def code(self) -> AsyncCode:
        """Code cells."""
        return AsyncCode(self._api, f"{self._path}/code")

    @property
    def previews(self) -> AsyncPreviews:
        """Links to the servers that run here."""
        return AsyncPreviews(self._api, self._path)

    def git(self, folder: str = ".") -> AsyncRepository:
        """Return the git repository in a folder, which `clone` or `init` can then make."""
        return AsyncRepository(self._api, f"{self._path}/git", folder)

    async def exec(
        self, command: CommandLine, *, idempotency_key: str | None = None, **settings: Unpack[options.Exec]
    ) -> ExecResult:
        """Run a command to its end, for at most 600 s unless `timeout_s` says otherwise.

        A command that fails is not an error: look at `exit_code`, or call `check` on the result.
        """
        return await execute(self._api, self._path, command, idempotency_key, settings)

    async def refresh(self) -> Self:
        """Load its fields again. This does not wake it."""
        self.raw = await self._api.call("GET", self._path)
        return self

    async def update(self, **changes: Unpack[options.WorkspaceChange]) -> Self:
        """Change its settings. A new size restarts it, unless `restart` forbids that."""
        self.raw = await self._api.call("PATCH", self._path, changes)
        return self

    async def wait_for_setup(self) -> Setup:
        """Wait for the `setup` that it was created with, and return how that went."""
        return Setup(await self._api.call("GET", f"{self._path}/setup"))

    async def suspend(self, *, wait: bool = True) -> Self:
        """Put it to sleep with its processes."""
        return await self._move("suspend", wait)

    async def resume(self, *, wait: bool = True) -> Self:
        """Wake it."""
        return await self._move("resume", wait)

    async def stop(self, *, wait: bool = True) -> Self:
        """End its processes, and keep its disks."""
        return await self._move("stop", wait)

    async def start(self, *, wait: bool = True) -> Self:
        """Boot it after a stop."""
        return await self._move("start", wait)

    async def archive(self, *, wait: bool = True) -> Self:
        """Move its root disk and saved memory to the archive store. Any use brings it back."""
        return await self._move("archive", wait)

    async def delete(self, *, wait: bool = True) -> None:
        """Delete it for good. Its volumes are detached and kept."""
        by_id = "name" in self.raw  # by the time of a retry, the name given to `ref` could be another workspace's
        await self._api.call("DELETE", self._path, params={"wait": wait}, idempotent=by_id)
        self.raw = self.raw | {"state": "deleted" if wait else "deleting"}

    async def fork(
        self, count: int = 1, *, queue_s: int = 0, idempotency_key: str | None = None, **settings: Unpack[options.Fork]
    ) -> list[Self]:
        """Make running copies of it, with its files and processes. All of them are made, or none."""
        body, key = {"count": count, **settings}, idempotency_key or new_id()
        made = await self._api.call("POST", f"{self._path}/fork", body, params={"queue_s": queue_s}, key=key)
        return [type(self)(self._api, item) for item in made["items"]]

    async def restore(
        self, snapshot: str | SnapshotInfo, *, keep_volumes: bool = False, idempotency_key: str | None = None
    ) -> Self:
        """Put it back to a snapshot, with its attached volumes unless `keep_volumes` is set.

        To undo that, restore its `undo_snapshot_id`.
        """
        body = {"snapshot": id_of(snapshot), "volumes": "keep" if keep_volumes else "restore"}
        self.raw = await self._api.call("POST", f"{self._path}/restore", body, key=idempotency_key or new_id())
        return self

    async def attach(self, volume: str | VolumeInfo, **settings: Unpack[options.AttachVolume]) -> Self:
        """Mount a volume."""
        self.raw = await self._api.call("PUT", self._path + route("volumes", id_of(volume)), settings)
        return self

    async def detach(self, volume: str | VolumeInfo, *, restart: bool = False) -> Self:
        """Take a volume out. `restart` allows a restart, if the runtime needs one."""
        path = self._path + route("volumes", id_of(volume))
        self.raw = await self._api.call("DELETE", path, params={"restart": restart})
        return self

    async def socket(self, path: str) -> AsyncSocket:
        """Open one of its raw WebSockets: `/exec` for a command's bytes both ways, or `/ports/N` for a TCP port."""
        return await AsyncSocket.open(self._api, self._path, path)

    async def _move(self, action: str, wait: bool) -> Self:
        self.raw = await self._api.call("POST", f"{self._path}/{action}", params={"wait": wait}, idempotent=True)
        return self


class AsyncWorkspaces(AsyncRoutes):
    """The team's workspaces."""

    async def create(
        self,
        *,
        delete_on_exit: bool = False,
        wait: bool = True,
        queue_s: int = 0,
        idempotency_key: str | None = None,
        **settings: Unpack[options.NewWorkspace],
    ) -> AsyncWorkspace:
        """Make a workspace, and return once its first command would work.

        `delete_on_exit` deletes it when its `with` block ends. `queue_s` is how long to wait for room on a full host.
        """
        params, key = {"wait": wait, "queue_s": queue_s}, idempotency_key or new_id()
        made = await self._api.call("POST", _WORKSPACES, settings, params=params, key=key)
        return AsyncWorkspace(self._api, made, delete_on_exit)

    async def get(self, name_or_id: str) -> AsyncWorkspace:
        """Find a workspace. This does not wake it."""
        return await self.ref(name_or_id).refresh()

    def ref(self, name_or_id: str) -> AsyncWorkspace:
        """Return a workspace to act on, without a request. Its fields are missing until `refresh`."""
        return AsyncWorkspace(self._api, {"id": name_or_id})

    async def list(
        self, *, labels: Labels = (), **filters: Unpack[options.WorkspaceFilter]
    ) -> AsyncIterator[AsyncWorkspace]:
        """Yield the workspaces, newest first."""
        async for item in self._api.pages(_WORKSPACES, label=selectors(labels), **filters):
            yield AsyncWorkspace(self._api, item)

    async def delete_all(
        self, labels: Labels, *, snapshots: bool = False, **filters: Unpack[options.WorkspaceFilter]
    ) -> builtins.list[str]:
        """Delete every workspace with these labels, and return their ids. `snapshots` deletes those with them too."""
        params = {"label": selectors(labels), "snapshots": snapshots, **filters}
        return (await self._api.call("DELETE", _WORKSPACES, params=params))["deleted"]
