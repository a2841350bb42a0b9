"""Volumes: disks that outlive workspaces."""

from collections.abc import AsyncIterator
from typing import Self, Unpack

from roost_client import options
from roost_client.aio.api import AsyncRoutes
from roost_client.aio.snapshots import AsyncSnapshotSource
from roost_client.models import SnapshotInfo, VolumeInfo
from roost_client.options import Labels
from roost_client.wire import id_of, new_id, selectors


class AsyncVolume(AsyncSnapshotSource, VolumeInfo):
    """A disk that a workspace can attach."""

    async def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = await self._api.call("GET", self._path)
        return self

    async def update(self, **changes: Unpack[options.VolumeChange]) -> Self:
        """Rename it, grow it, or change its labels or its schedule of snapshots."""
        self.raw = await self._api.call("PATCH", self._path, changes)
        return self

    async def restore(self, snapshot: str | SnapshotInfo, *, idempotency_key: str | None = None) -> Self:
        """Put its files back to a snapshot. To undo that, restore its `undo_snapshot_id`."""
        body, key = {"snapshot": id_of(snapshot)}, idempotency_key or new_id()
        self.raw = await self._api.call("POST", f"{self._path}/restore", body, key=key)
        return self

    async def delete(self) -> None:
        """Delete it for good, with its files."""
        await self._api.call("DELETE", self._path, idempotent=True)


class AsyncVolumes(AsyncRoutes):
    """The team's volumes."""

    async def create(self, **settings: Unpack[options.NewVolume]) -> AsyncVolume:
        """Make a volume, empty or from a `snapshot`."""
        return AsyncVolume(self._api, self._path, await self._api.call("POST", self._path, settings, key=new_id()))

    async def get(self, name_or_id: str) -> AsyncVolume:
        """Find a volume."""
        return await AsyncVolume(self._api, self._path, {"id": name_or_id}).refresh()

    async def list(self, *, labels: Labels = ()) -> AsyncIterator[AsyncVolume]:
        """Yield the volumes, newest first."""
        async for item in self._api.pages(self._path, label=selectors(labels)):
            yield AsyncVolume(self._api, self._path, item)
