"""Snapshots of workspaces and volumes."""

import builtins
from collections.abc import AsyncIterator
from typing import Self, Unpack

from roost_client import options
from roost_client.aio.api import AsyncHandle, AsyncRoutes
from roost_client.models import SnapshotInfo
from roost_client.options import Labels
from roost_client.wire import new_id, selectors

_SNAPSHOTS = "/snapshots"


class AsyncSnapshot(AsyncHandle, SnapshotInfo):
    """A workspace or a volume as it once was. Restore it, or give its id to a create as `snapshot`."""

    async def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = await self._api.call("GET", self._path)
        return self

    async def delete(self) -> None:
        """Delete it for good."""
        await self._api.call("DELETE", self._path, idempotent=True)


class AsyncSnapshotSource(AsyncHandle):
    """What workspaces and volumes share."""

    async def snapshot(self, name: str | None = None, **settings: Unpack[options.NewSnapshot]) -> AsyncSnapshot:
        """Save it as it is now. A workspace's snapshot has its processes too, unless `memory` is False."""
        taken = await self._api.call("POST", f"{self._path}/snapshots", {"name": name, **settings}, key=new_id())
        return AsyncSnapshot(self._api, _SNAPSHOTS, taken)

    async def snapshots(self) -> AsyncIterator[AsyncSnapshot]:
        """Yield its snapshots, newest first."""
        async for item in self._api.pages(f"{self._path}/snapshots"):
            yield AsyncSnapshot(self._api, _SNAPSHOTS, item)


class AsyncSnapshots(AsyncRoutes):
    """The team's snapshots."""

    async def get(self, name_or_id: str) -> AsyncSnapshot:
        """Find a snapshot."""
        return await AsyncSnapshot(self._api, _SNAPSHOTS, {"id": name_or_id}).refresh()

    async def list(self, *, labels: Labels = ()) -> AsyncIterator[AsyncSnapshot]:
        """Yield the snapshots, newest first."""
        async for item in self._api.pages(_SNAPSHOTS, label=selectors(labels)):
            yield AsyncSnapshot(self._api, _SNAPSHOTS, item)

    async def delete_all(self, labels: Labels) -> builtins.list[str]:
        """Delete every snapshot with these labels, and return their ids. At least one label is needed."""
        return (await self._api.call("DELETE", _SNAPSHOTS, params={"label": selectors(labels)}))["deleted"]
