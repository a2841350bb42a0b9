"""Asking for snapshots, and deleting them. Each function returns at once; the `async` ones wait for the worker."""

import asyncio
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from accounts import audit
from accounts.callers import Caller
from common.celery import wake
from common.db import db
from common.errors import Conflict, NotFound, Unavailable
from workspaces import access
from workspaces.hosts import backlog, capacity, placement
from workspaces.lifecycle import waiting
from workspaces.lifecycle.states import GONE, State
from workspaces.lifecycle.transitions import Change, changing
from workspaces.models import Attachment, Snapshot, Volume, Workspace
from workspaces.models.owned import Owned
from workspaces.models.snapshots import UNUSED
from workspaces.models.workspaces import PRESENT
from workspaces.snapshots import records
from workspaces.snapshots.schemas import SnapshotIn
from workspaces.volumes import volumes


def take(caller: Caller, workspace: Workspace, wanted: SnapshotIn) -> Snapshot:
    """Ask for a snapshot of a workspace in any state, with its volumes. One that sleeps is not woken."""
    caller.require("write")
    with changing(workspace, caller) as change:
        backlog.require_room(workspace.team_id)
        snapshot = order(change, new(caller, change.workspace, wanted))
        change.note("snapshot", snapshot.name)
        audit.record(caller, "snapshot.create", snapshot.name, id=snapshot.id, workspace=workspace.name)
    return snapshot


def order(change: Change, snapshot: Snapshot) -> Snapshot:
    """Have the worker write the files of a new snapshot, as the workspace's next step."""
    workspace = change.workspace
    change.require_present()
    placement.require_reachable(workspace.host)
    if workspace.state in (State.ARCHIVING, State.ARCHIVED, State.UNARCHIVING) or workspace.destination_id:
        raise Conflict(
            "The workspace's files are in the archive, or on their way. Resume it first.", code="illegal_state"
        )
    if workspace.state == State.FAILED and (workspace.started_at is None or workspace.source_id):
        raise Conflict("The workspace failed to start, so it has nothing to copy.", code="illegal_state")
    capacity.require_disk_room(workspace.host)
    attached = workspace.attachments.select_related("volume").exclude(state=Attachment.State.DETACHING)
    snapshot.settings = {name: getattr(workspace, name) for name in records.SETTINGS}
    snapshot.disks = disks_of(attached)
    records.save(snapshot)
    workspace.copying = True
    return snapshot


def take_of_volume(caller: Caller | None, volume: Volume, wanted: SnapshotIn) -> Snapshot:
    """Ask for a snapshot of a volume.

    A workspace that has the volume runs on. With no caller, the volume's schedule is asking.
    """
    if caller:
        caller.require("write")
    with volumes.locked(volume):
        if volume.state != Volume.State.READY:
            raise Conflict(f"The volume is {volume.state}. Take a snapshot once it is ready.", code="volume_not_ready")
        capacity.require_disk_room(volume.host)
        if caller:
            backlog.require_room(volume.team_id)
        snapshot = new(caller, volume, wanted)
        snapshot.disks, snapshot.scheduled = [disk_of(volume)], caller is None
        records.save(snapshot)
        wake(records.ADVANCE, snapshot.id, host=volume.host.name)
        if caller:
            audit.record(caller, "snapshot.create", snapshot.name, id=snapshot.id, volume=volume.name)
    return snapshot


def delete(caller: Caller, snapshot: Snapshot) -> Snapshot:
    """Delete a snapshot. Nothing that was made from it, or is being made, is harmed."""
    caller.require("write")
    records.discard(snapshot)
    audit.record(caller, "snapshot.delete", snapshot.name, id=snapshot.id)
    return snapshot


async def delete_all(caller: Caller, labels: list[str], most: int) -> list[UUID]:
    matching = await db(lambda: list(access.labelled(records.visible(caller), labels)[:most]))
    await asyncio.gather(*map(removed, [await db(delete, caller, snapshot) for snapshot in matching]))
    return [snapshot.id for snapshot in matching]


async def taken(asked: Snapshot) -> Snapshot:
    """Wait until a snapshot is ready, and raise if it never will be."""
    snapshot = await waiting.until(asked, lambda row: not row.due)
    if snapshot.state in GONE:
        raise NotFound("The snapshot was deleted meanwhile.")
    if snapshot.state == Snapshot.State.FAILED:
        raise Unavailable(snapshot.reason, code="snapshot_failed", id=str(snapshot.id))
    return snapshot


async def removed(asked: Snapshot) -> None:
    """Wait until a deleted snapshot's files are gone, unless something is still to be made from them."""
    if await db(Snapshot.objects.filter(UNUSED, pk=asked.pk).exists):
        await waiting.until(asked, lambda row: row.state == Snapshot.State.DELETED)


def new(caller: Caller | None, source: Owned, wanted: SnapshotIn) -> Snapshot:
    snapshot = Snapshot(team_id=source.team_id, host=source.host, labels=source.labels | wanted.labels)
    snapshot.memory = wanted.memory and source.kind == "workspace"
    setattr(snapshot, source.kind, source)
    if caller:
        snapshot.user, snapshot.key_id = caller.user, caller.key.id if caller.key else None
    else:
        snapshot.user_id, snapshot.key_id = source.user_id, source.key_id
    snapshot.name = wanted.name or f"snapshot-{snapshot.id.hex[:10]}"
    if Snapshot.objects.filter(PRESENT, name__iexact=snapshot.name, **{source.kind: source}).exists():
        message = f"name: this {source.kind} already has a snapshot named {snapshot.name!r}. Choose another."
        raise Conflict(message, code="name_taken")
    return snapshot


def disks_of(attached: Iterable[Attachment]) -> list[dict[str, Any]]:
    return [disk_of(each.volume) | {"path": each.path, "read_only": each.read_only} for each in attached]


def disk_of(volume: Volume) -> dict[str, Any]:
    return {"id": str(volume.id), "name": volume.name, "size_gib": volume.size_gib, "family": volume.family}
