"""Attaching and detaching volumes. The worker finishes what concerns a guest."""

from accounts import audit
from accounts.callers import Caller
from common.db import db
from common.errors import Conflict, NotFound
from machines.runtimes.table import workspaces_of_family
from workspaces.hosts import moves
from workspaces.lifecycle import updates, waiting
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Change, changing
from workspaces.models import Attachment, Volume, Workspace
from workspaces.schemas import MAX_VOLUMES, MountIn


def attach(caller: Caller, workspace: Workspace, volume: Volume, mount: MountIn, *, restart: bool = False) -> Workspace:
    caller.require("write")
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        same = workspace.attachments.filter(volume=volume, path=mount.path, read_only=mount.read_only)
        if not same.exclude(state=Attachment.State.DETACHING).exists():
            if workspace.source_id and workspace.undo_snapshot_id:  # it would go back with no copy of it kept
                message = "A restore of the workspace is unfinished. Wait for it, or start the workspace to finish it."
                raise Conflict(message, code="restore_in_progress", retry_after_s=1)
            attachment = add(workspace, volume, mount)
            _put_into_force(caller, change, "attach", attachment, restart)
            if workspace.state == State.STOPPED:
                workspace.attachments.filter(pk=attachment.pk).update(state=Attachment.State.ATTACHED)
    return workspace


def detach(caller: Caller, workspace: Workspace, volume: Volume, *, restart: bool = False) -> Workspace:
    caller.require("write")
    with changing(workspace, caller) as change:
        change.require_present()
        workspace = change.workspace
        attachment = workspace.attachments.filter(volume=volume).first()
        if attachment is None:
            raise NotFound(f"The volume {volume} is not attached to this workspace.", code="not_attached")
        _put_into_force(caller, change, "detach", attachment, restart)
        if workspace.state == State.STOPPED:
            attachment.delete()
        else:
            workspace.attachments.filter(pk=attachment.pk).update(state=Attachment.State.DETACHING)
    return workspace


def add(workspace: Workspace, volume: Volume, mount: MountIn, *, deletes_volume: bool = False) -> Attachment:
    """Record an attachment, or raise why it cannot be.

    Call it under the team's lock, which every change to a volume takes.
    """
    volume.refresh_from_db()
    if volume.state not in (Volume.State.CREATING, Volume.State.READY):
        raise Conflict(f"The volume {volume} is {volume.state}. {volume.reason}".strip(), code="volume_not_ready")
    family = workspace.capabilities.volume_family
    if volume.family not in ("", family):
        raise Conflict(
            f"The volume {volume} belongs to {workspaces_of_family(volume.family)}, "
            f"and this one is {workspace.runtime}. "
            "The host never mounts a disk that a guest's kernel could write. Copy the files to a new volume.",
            code="volume_family",
        )
    for other in volume.attachments.select_related("workspace"):
        if other.workspace_id == workspace.id or not (other.read_only and mount.read_only):
            raise in_use(volume, other)
    paths = set(workspace.attachments.values_list("path", flat=True))
    if mount.path in paths:
        raise Conflict(f"path: another volume is mounted at {mount.path}. Choose another.", code="path_in_use")
    if len(paths) >= MAX_VOLUMES:
        raise Conflict(f"A workspace can have at most {MAX_VOLUMES} volumes.", code="too_many_volumes")
    moves.bring(volume, workspace)
    Volume.objects.filter(pk=volume.pk).update(family=family)
    return workspace.attachments.create(
        volume=volume, path=mount.path, read_only=mount.read_only, deletes_volume=deletes_volume
    )


def in_use(volume: Volume, attachment: Attachment) -> Conflict:
    how = "read-only " if attachment.read_only else ""
    return Conflict(
        f"The volume {volume} is attached {how}to the workspace {attachment.workspace}. Detach it first.",
        code="volume_in_use",
    )


async def carried_out(asked: Workspace, volume: Volume, *, attached: bool) -> Workspace:
    """Wait for an attach or a detach, and raise if the guest refused it."""
    workspace = await waiting.carried_out(asked)
    if await db(workspace.attachments.filter(volume=volume).exists) != attached:
        action = "attach" if attached else "detach"
        raise Conflict(f"Could not {action} the volume {volume}. {workspace.change_error}", code=f"{action}_failed")
    return workspace


def _put_into_force(caller: Caller, change: Change, action: str, attachment: Attachment, restart: bool) -> None:
    workspace = change.workspace
    change.note(action, str(attachment))
    audit.record(caller, f"volume.{action}", attachment.volume.name, workspace=workspace.name, path=attachment.path)
    updates.put_into_force(change, f"{action} a volume", live=workspace.capabilities.live_volumes, may_restart=restart)
