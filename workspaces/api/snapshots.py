"""Snapshots, restores and forks."""

from typing import Any

from django.db.models import QuerySet
from ninja import Field, Query, Router, Schema, Status

from accounts.callers import ApiRequest, Caller
from common.api import CreateKey, Page, Paging, Text, page
from common.db import db
from common.errors import Invalid
from workspaces import access, representations
from workspaces.api.workspaces import MAX_DELETED_AT_ONCE, Deleted, reply
from workspaces.hosts import capacity
from workspaces.lifecycle import create_keys, waiting
from workspaces.models import Snapshot
from workspaces.representations import VolumeOut, WorkspaceOut
from workspaces.snapshots import forks, records, restoring, taking
from workspaces.snapshots.schemas import ForkIn, RestoreIn, SnapshotIn, SnapshotOut, VolumeRestoreIn

router = Router(tags=["snapshots"])


class SnapshotFilters(Schema):
    label: list[Text] = Field([], max_length=64, description="`key=value`, or `key`; all must match")

    def of(self, caller: Caller) -> QuerySet[Snapshot]:
        return access.labelled(records.visible(caller), self.label)


class Children(Schema):
    items: list[WorkspaceOut]
    next_cursor: None = None


def _page(rows: QuerySet[Snapshot], paging: Paging) -> dict[str, Any]:
    found = page(rows, paging)
    return found | {"items": [SnapshotOut.showing(row) for row in found["items"]]}


async def _created(asked: Snapshot, wait: bool) -> Status[SnapshotOut]:
    return Status(201, SnapshotOut.showing(await taking.taken(asked) if wait else asked))


@router.post("/workspaces/{id}/snapshots", response={201: SnapshotOut})
async def take_snapshot(
    request: ApiRequest, id: Text, body: SnapshotIn | None = None, wait: bool = True, key: CreateKey = ""
) -> Status[SnapshotOut]:
    """Save a workspace's root disk, its volumes and, where the runtime can, its memory.

    The workspace is left in the state that it was in.
    """
    workspace = await db(access.workspace, request.auth, id, "write")
    asked = await db(create_keys.once, key, Snapshot, taking.take, request.auth, workspace, body or SnapshotIn())
    return await _created(asked, wait)


@router.get("/workspaces/{id}/snapshots", response=Page[SnapshotOut])
async def list_workspace_snapshots(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    caller = request.auth
    return await db(lambda: _page(records.visible(caller).filter(workspace=access.workspace(caller, id)), paging))


@router.post("/workspaces/{id}/restore", response=WorkspaceOut)
async def restore_workspace(
    request: ApiRequest, id: Text, body: RestoreIn, wait: bool = True, key: CreateKey = ""
) -> WorkspaceOut:
    """Put a workspace back as it was at a snapshot.

    Its volumes go back too, unless `volumes` is `keep`. What is replaced is kept in the snapshot `undo_snapshot_id`.
    """
    workspace = await db(access.workspace, request.auth, id, "write")
    return await reply(await db(restoring.restore, request.auth, workspace, body, key), wait)


@router.post("/workspaces/{id}/fork", response=Children)
async def fork_workspace(
    request: ApiRequest,
    id: Text,
    body: ForkIn | None = None,
    wait: bool = True,
    queue_s: capacity.QueueSeconds = 0,
    key: CreateKey = "",
) -> dict[str, Any]:
    """Fork a workspace into running children.

    Each has the parent's files and processes, and copies of its writable volumes. All are made, or none.
    """
    parent = await db(access.workspace, request.auth, id, "write")
    asked = await capacity.queued(queue_s, forks.fork, request.auth, parent, body or ForkIn(), key)
    return {"items": await db(representations.workspaces, await forks.running(request.auth, asked) if wait else asked)}


@router.post("/volumes/{id}/snapshots", response={201: SnapshotOut})
async def take_volume_snapshot(
    request: ApiRequest, id: Text, body: SnapshotIn | None = None, wait: bool = True, key: CreateKey = ""
) -> Status[SnapshotOut]:
    """Take a snapshot of a volume, with everything that was written before the request.

    A workspace that has the volume is not paused.
    """
    volume = await db(access.volume, request.auth, id, "write")
    asked = await db(create_keys.once, key, Snapshot, taking.take_of_volume, request.auth, volume, body or SnapshotIn())
    return await _created(asked, wait)


@router.get("/volumes/{id}/snapshots", response=Page[SnapshotOut])
async def list_volume_snapshots(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    caller = request.auth
    return await db(lambda: _page(records.visible(caller).filter(volume=access.volume(caller, id)), paging))


@router.post("/volumes/{id}/restore", response=VolumeOut)
async def restore_volume(
    request: ApiRequest, id: Text, body: VolumeRestoreIn, wait: bool = True, key: CreateKey = ""
) -> VolumeOut:
    """Put a volume back as it was at a snapshot. The volume must be detached, or its workspace stopped.

    What is replaced is kept in the snapshot `undo_snapshot_id`.
    """
    volume = await db(access.volume, request.auth, id, "write")
    asked = await db(restoring.restore_volume, request.auth, volume, body, key)
    return await db(representations.volume, await waiting.volume_settled(asked) if wait else asked)


@router.get("/snapshots", response=Page[SnapshotOut])
async def list_snapshots(request: ApiRequest, filters: Query[SnapshotFilters], paging: Query[Paging]) -> dict[str, Any]:
    """List the team's snapshots, including those whose workspace or volume has been deleted."""
    return await db(lambda: _page(filters.of(request.auth), paging))


@router.delete("/snapshots", response=Deleted)
async def delete_snapshots_by_label(request: ApiRequest, filters: Query[SnapshotFilters]) -> dict[str, Any]:
    request.auth.require("write")
    if not filters.label:
        raise Invalid("label: give at least one, as label=key=value, to say which snapshots to delete.")
    return {"deleted": await taking.delete_all(request.auth, filters.label, MAX_DELETED_AT_ONCE)}


@router.get("/snapshots/{id}", response=SnapshotOut)
async def get_snapshot(request: ApiRequest, id: Text) -> SnapshotOut:
    """Get a snapshot. `id` may also be a name that only one of the team's snapshots has."""
    return SnapshotOut.showing(await db(records.find, request.auth, id))


@router.delete("/snapshots/{id}", response={204: None})
async def delete_snapshot(request: ApiRequest, id: Text, wait: bool = True) -> Status[None]:
    """Delete a snapshot. Workspaces and volumes that were made from it are not harmed."""
    asked = await db(lambda: taking.delete(request.auth, records.find(request.auth, id, "write")))
    if wait:
        await taking.removed(asked)
    return Status(204, None)
