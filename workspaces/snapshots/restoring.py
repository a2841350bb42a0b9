"""Putting a workspace or a volume back as a snapshot has it. What that replaces is kept: see `undo`."""

from accounts import audit
from accounts.callers import Caller
from common.errors import Conflict, Invalid
from workspaces.hosts import capacity
from workspaces.lifecycle import creation, requests, updates
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Volume, Workspace
from workspaces.models.workspaces import HARDWARE
from workspaces.snapshots import records, undo
from workspaces.snapshots.schemas import RestoreIn, VolumeRestoreIn
from workspaces.volumes import attachments, volumes


def restore(caller: Caller, workspace: Workspace, wanted: RestoreIn, idempotency_key: str = "") -> Workspace:
    """Put a workspace back to a snapshot.

    It runs afterwards, with the snapshot's image and size, and with its own name, variables and network.
    """
    caller.require("write")
    with changing(workspace, caller) as change:
        change.require_present()
        workspace, digest = change.workspace, creation.digest_of(wanted)
        if undo.was_asked(workspace, idempotency_key, digest) and workspace.state != State.FAILED:
            return workspace
        updates.require_no_copy(workspace, "restore it")
        snapshot = records.usable(caller, wanted.snapshot, "workspace", near=workspace)
        if (runtime := snapshot.settings["runtime"]) != workspace.runtime:
            message = f"snapshot: {snapshot} is of a {runtime} workspace, and this one is {workspace.runtime}."
            raise Invalid(message, code="wrong_snapshot")
        capacity.require_disk_room(workspace.host)
        undo.order(caller, workspace, idempotency_key, digest)
        for name in (*records.IMAGE, *HARDWARE):
            setattr(workspace, name, snapshot.settings[name])
        workspace.source, workspace.restores_volumes = snapshot, wanted.volumes == "restore"
        workspace.must_restart = False
        change.note("restore", snapshot.name)
        requests.run(change, f"Restoring the snapshot {snapshot}.")
        audit.record(caller, "workspace.restore", workspace.name, id=workspace.id, snapshot=snapshot.name)
    return workspace


def restore_volume(caller: Caller, volume: Volume, wanted: VolumeRestoreIn, idempotency_key: str = "") -> Volume:
    """Put a volume back to a snapshot.

    It keeps its size, unless the snapshot is larger. No workspace that has memory may have it.
    """
    caller.require("write")
    with volumes.locked(volume):
        if undo.was_asked(volume, idempotency_key, digest := creation.digest_of(wanted)) and not volume.reason:
            return volume
        if volume.state != Volume.State.READY or volume.snapshots.filter(due=True).exists():
            raise Conflict("The volume is being changed or copied. Try again once it is done.", code="volume_not_ready")
        if attachment := volume.attachments.exclude(workspace__state=State.STOPPED).first():
            raise attachments.in_use(volume, attachment)
        snapshot = records.usable(caller, wanted.snapshot, "volume", near=volume)
        capacity.require_disk_room(volume.host)
        undo.order(caller, volume, idempotency_key, digest)
        volumes.fill_from(volume, snapshot, snapshot.disks[0])
        audit.record(caller, "volume.restore", volume.name, id=volume.id, snapshot=snapshot.name)
    return volume
