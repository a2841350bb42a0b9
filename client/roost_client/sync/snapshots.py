# Generated from ../aio/snapshots.py by scripts/generate-sync. Edit that file.
"""Snapshots of workspaces and volumes."""

import builtins
from collections.abc import Iterator
from typing import Self, Unpack

from roost_client import options
from roost_client.models import SnapshotInfo
from roost_client.options import Labels
from roost_client.sync.api import Handle, Routes
from roost_client.wire import new_id, selectors

_SNAPSHOTS = "/snapshots"


class Snapshot(Handle, SnapshotInfo):
    """A workspace or a volume as it once was. Restore it, or give its id to a create as `snapshot`."""

    def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = self._api.call("GET", self._path)
        return self

    def delete(self) -> None:
        """Delete it for good."""
        self._api.call("DELETE", self._path, idempotent=True)


class SnapshotSource(Handle):
    """What workspaces and volumes share."""

    def snapshot(self, name: str | None = None, **settings: Unpack[options.NewSnapshot]) -> Snapshot:
        """Save it as it is now. A workspace's snapshot has its processes too, unless `memory` is False."""
        taken = self._api.call("POST", f"{self._path}/snapshots", {"name": name, **settings}, key=new_id())
        return Snapshot(self._api, _SNAPSHOTS, taken)

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield its snapshots, newest first."""
        for item in self._api.pages(f"{self._path}/snapshots"):
            yield Snapshot(self._api, _SNAPSHOTS, item)


class Snapshots(Routes):
    """The team's snapshots."""

    def get(self, name_or_id: str) -> Snapshot:
        """Find a snapshot."""
        return Snapshot(self._api, _SNAPSHOTS, {"id": name_or_id}).refresh()

    def list(self, *, labels: Labels = ()) -> Iterator[Snapshot]:
        """Yield the snapshots, newest first."""
        for item in self._api.pages(_SNAPSHOTS, label=selectors(labels)):
            yield Snapshot(self._api, _SNAPSHOTS, item)

    def delete_all(self, labels: Labels) -> builtins.list[str]:
        """Delete every snapshot with these labels, and return their ids. At least one label is needed."""
        return (self._api.call("DELETE", _SNAPSHOTS, params={"label": selectors(labels)}))["deleted"]
