# Generated from ../aio/volumes.py by scripts/generate-sync. Edit that file.
"""Volumes: disks that outlive workspaces."""

from collections.abc import Iterator
from typing import Self, Unpack

from roost_client import options
from roost_client.models import SnapshotInfo, VolumeInfo
from roost_client.options import Labels
from roost_client.sync.api import Routes
from roost_client.sync.snapshots import SnapshotSource
from roost_client.wire import id_of, new_id, selectors


class Volume(SnapshotSource, VolumeInfo):
    """A disk that a workspace can attach."""

    def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = self._api.call("GET", self._path)
        return self

    def update(self, **changes: Unpack[options.VolumeChange]) -> Self:
        """Rename it, grow it, or change its labels or its schedule of snapshots."""
        self.raw = self._api.call("PATCH", self._path, changes)
        return self

    def restore(self, snapshot: str | SnapshotInfo, *, idempotency_key: str | None = None) -> Self:
        """Put its files back to a snapshot. To undo that, restore its `undo_snapshot_id`."""
        body, key = {"snapshot": id_of(snapshot)}, idempotency_key or new_id()
        self.raw = self._api.call("POST", f"{self._path}/restore", body, key=key)
        return self

    def delete(self) -> None:
        """Delete it for good, with its files."""
        self._api.call("DELETE", self._path, idempotent=True)


class Volumes(Routes):
    """The team's volumes."""

    def create(self, **settings: Unpack[options.NewVolume]) -> Volume:
        """Make a volume, empty or from a `snapshot`."""
        return Volume(self._api, self._path, self._api.call("POST", self._path, settings, key=new_id()))

    def get(self, name_or_id: str) -> Volume:
        """Find a volume."""
        return Volume(self._api, self._path, {"id": name_or_id}).refresh()

    def list(self, *, labels: Labels = ()) -> Iterator[Volume]:
        """Yield the volumes, newest first."""
        for item in self._api.pages(self._path, label=selectors(labels)):
            yield Volume(self._api, self._path, item)
