"""Access to a volume's files.

Only a guest may read a volume, so this uses the sandbox that mounts it, or else a small helper workspace.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.callers import Caller
from billing import quota
from common.db import db
from common.errors import Conflict
from gateways.e2b import sandboxes
from workspaces import access
from workspaces.agent.guests import Guest
from workspaces.lifecycle import creation, requests, updates, waiting
from workspaces.lifecycle.states import GONE
from workspaces.models import Volume, Workspace
from workspaces.schemas import WorkspaceIn, WorkspacePatch

_LABEL = "roost.e2b-volume"
"""Tells people what a helper is for. Roost itself goes by `is_helper`."""
_IDLE_TIMEOUT_S = 60
_MAX_TRANSFER_S = 3600


def _helper_workspaces(caller: Caller, volume: Volume) -> QuerySet[Workspace]:
    return access.workspaces(caller).filter(is_helper=True, attachments__volume=volume)


def _make_helper(caller: Caller, volume: Volume) -> Workspace:
    wanted = {"labels": {_LABEL: str(volume.id)}, "volumes": [{"volume": str(volume.id)}], "memory_mib": 256}
    wanted |= {"idle_timeout_s": _IDLE_TIMEOUT_S, "lifetime_s": _MAX_TRANSFER_S, "on_expiry": "delete"}
    wanted |= {"network": {"mode": "none"}} | sandboxes.retention(0)
    helper = creation.create(caller, WorkspaceIn.model_validate(wanted))
    helper.is_helper = True
    helper.save(update_fields=["is_helper"])
    return helper


@transaction.atomic
def _workspace_with(caller: Caller, volume: Volume) -> tuple[Workspace, str]:
    quota.lock(caller.team.id)
    if not (attachment := volume.attachments.select_related("workspace__host").first()):
        return _make_helper(caller, volume), "/data"
    workspace = attachment.workspace
    if workspace.is_helper and workspace.state not in GONE:
        if workspace.expires_at and workspace.expires_at < timezone.now() + timedelta(seconds=_MAX_TRANSFER_S / 2):
            workspace = updates.update(caller, workspace, WorkspacePatch(lifetime_s=_MAX_TRANSFER_S))
    elif workspace.state not in GONE and sandboxes.is_paused(workspace):
        raise Conflict(f"The volume is mounted in {workspace.id.hex}, which is paused. Resume it, or kill it.")
    return workspace, attachment.path


async def reach(caller: Caller, volume: Volume) -> tuple[Guest, str]:
    """Return a guest that mounts the volume, and the folder where it is mounted."""
    workspace, folder = await db(_workspace_with, caller, volume)
    if workspace.state in GONE:
        await waiting.settled(workspace)
        workspace, folder = await db(_workspace_with, caller, volume)
    guest = Guest(caller, await waiting.carried_out(workspace))
    await guest.wake()
    return guest, folder


async def release(caller: Caller, volume: Volume) -> None:
    """Delete the volume's helper workspace. A volume has one writer, so no sandbox can mount it until then."""
    for helper in await db(lambda: list(_helper_workspaces(caller, volume))):
        await waiting.settled(await db(requests.request, caller, helper, "delete"))
