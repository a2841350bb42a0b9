"""Giving a workspace the disks and memory of a snapshot: a new workspace, or one that is being restored."""

from typing import Any

from django.conf import settings

from common.celery import wake
from machines import disks, store
from machines.errors import MachineError
from workspaces import network
from workspaces.models import Attachment, Snapshot, Workspace
from workspaces.models.workspaces import HARDWARE
from workspaces.snapshots import records, undo
from workspaces.worker import replication, undo_steps
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of
from workspaces.worker.mounts import Mounts


def unpack(workspace: Workspace, snapshot: Snapshot) -> str:
    """Give a workspace the snapshot's files. Returns why the processes do not come along, or nothing."""
    layout, runtime, mounts = settings.LAYOUT, runtime_of(workspace), Mounts(workspace)
    folder, spec = layout.snapshot(str(snapshot.id)), spec_of(workspace, mounts.all)
    try:
        replication.fetch(snapshot.archive_key)
        if not folder.exists():
            raise MachineError(
                f"The snapshot {snapshot} has lost its files." if snapshot.size_bytes else snapshot.reason
            )
        if undo.untaken(workspace):
            mounts.prepare(grow=False)
            undo_steps.keep_workspace(workspace, mounts.before, mounts.after)
    except MachineError as error:
        if undo.untaken(workspace):
            undo_steps.call_off(workspace, error)
        elif layout.machine(spec.id).exists():  # it can still start from its own disks
            release(workspace)
        raise
    if layout.machine(spec.id).exists():
        if mounts.all:  # a volume that is kept must get what the guest has not flushed yet
            runtime.stop(spec)
        runtime.destroy(spec.id)
        network.disconnect(workspace)
    mounts.prepare(grow=True)
    if workspace.restores_volumes:
        saved = {disk["id"] for disk in snapshot.disks}
        for attachment in mounts.after:
            if str(attachment.volume_id) in saved and not attachment.read_only:
                _roll_back(attachment, snapshot)
    runtime.create(spec, folder)
    misfit = _misfit(workspace, snapshot, mounts.after)
    if misfit and snapshot.memory:
        runtime.stop(spec)
    mounts.finish()
    release(workspace)
    return misfit


def release(workspace: Workspace) -> None:
    """Let go of the workspace's snapshot, whose files may have been kept for it alone."""
    Workspace.objects.filter(pk=workspace.pk, source=workspace.source_id).update(source=None)
    wake(records.ADVANCE, workspace.source_id, host=workspace.host.name)


def _roll_back(attachment: Attachment, snapshot: Snapshot) -> None:
    layout, volume_id = settings.LAYOUT, str(attachment.volume_id)
    with leased(attachment.volume_id, wait=True), store.building(layout.volume(volume_id)) as draft:
        store.clone(layout.snapshot_volume(str(snapshot.id), volume_id), draft)
        disks.grow(draft, attachment.volume.actual_gib)


def _misfit(workspace: Workspace, snapshot: Snapshot, attachments: list[Attachment]) -> str:
    """Say why the snapshot's memory cannot be restored, or nothing.

    Memory is only ever restored on the hardware, and over the very disks, that it was saved with.
    """
    if not snapshot.memory:
        return snapshot.reason
    if changed := [name for name in HARDWARE if getattr(workspace, name) != snapshot.settings[name]]:
        return f"Its {changed[0]} is not the snapshot's."
    saved = {(disk["path"], disk["read_only"]): disk for disk in snapshot.disks}
    if saved.keys() != {(each.path, each.read_only) for each in attachments}:
        return "Its volumes are not attached as they were in the snapshot."
    for attachment in attachments:
        if not _is_as_saved(workspace, attachment, snapshot, saved[attachment.path, attachment.read_only]):
            return f"The volume at {attachment.path} is not as it was in the snapshot."
    return ""


def _is_as_saved(workspace: Workspace, attachment: Attachment, snapshot: Snapshot, disk: dict[str, Any]) -> bool:
    layout, volume_id = settings.LAYOUT, str(attachment.volume_id)
    # The fingerprint shows a later mount, but not what was written during the mount that the snapshot saw.
    if volume_id == disk["id"] and not attachment.read_only and not workspace.restores_volumes:
        return False
    copy = layout.snapshot_volume(str(snapshot.id), disk["id"])
    return disks.fingerprint(layout.volume(volume_id)) == disks.fingerprint(copy)
