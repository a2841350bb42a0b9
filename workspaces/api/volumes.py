"""Volumes, and attaching them."""

from typing import Any

from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common.api import CreateKey, Page, Paging, Text, page
from common.db import db
from workspaces import access, representations
from workspaces.lifecycle import create_keys, waiting
from workspaces.models import Volume
from workspaces.representations import VolumeOut, WorkspaceOut
from workspaces.schemas import MountIn, VolumeIn, VolumePatch
from workspaces.volumes import attachments, volumes

router = Router(tags=["volumes"])


class AttachIn(MountIn):
    restart: bool = False


async def _reply(asked: Volume, wait: bool) -> VolumeOut:
    return await db(representations.volume, await waiting.volume_settled(asked) if wait else asked)


@router.post("/volumes", response={201: VolumeOut})
async def create_volume(
    request: ApiRequest, body: VolumeIn | None = None, wait: bool = True, key: CreateKey = ""
) -> Status[VolumeOut]:
    asked = await db(create_keys.once, key, Volume, volumes.create, request.auth, body or VolumeIn())
    return Status(201, await _reply(asked, wait))


@router.get("/volumes", response=Page[VolumeOut])
async def list_volumes(request: ApiRequest, paging: Query[Paging], label: Query[list[Text]] = []) -> dict[str, Any]:  # noqa: B006
    def read() -> dict[str, Any]:
        found = page(access.labelled(access.volumes(request.auth), label), paging)
        return found | {"items": representations.volumes(found["items"])}

    return await db(read)


@router.get("/volumes/{id}", response=VolumeOut)
async def get_volume(request: ApiRequest, id: Text) -> VolumeOut:
    return await db(lambda: representations.volume(access.volume(request.auth, id)))


@router.patch("/volumes/{id}", response=VolumeOut)
async def change_volume(request: ApiRequest, id: Text, body: VolumePatch, wait: bool = True) -> VolumeOut:
    """Rename, label or grow a volume."""
    asked = await db(lambda: volumes.update(request.auth, access.volume(request.auth, id, "write"), body))
    shown = await _reply(asked, wait)
    if wait:  # growing may have restarted its workspace
        for attachment in await db(list, asked.attachments.select_related("workspace")):
            await waiting.settled(attachment.workspace)
    return shown


@router.delete("/volumes/{id}", response={204: None})
async def delete_volume(request: ApiRequest, id: Text, wait: bool = True) -> Status[None]:
    await _reply(await db(lambda: volumes.delete(request.auth, access.volume(request.auth, id, "write"))), wait)
    return Status(204, None)


@router.put("/workspaces/{id}/volumes/{volume}", response=WorkspaceOut)
async def attach(request: ApiRequest, id: Text, volume: Text, body: AttachIn | None = None) -> WorkspaceOut:
    """Attach a volume to a workspace.

    Where the runtime needs a restart for this, the answer is `restart_required` unless `restart` allows it.
    """
    body = body or AttachIn()
    workspace = await db(access.workspace, request.auth, id, "write")
    row = await db(access.volume, request.auth, volume, "write")
    asked = await db(attachments.attach, request.auth, workspace, row, body, restart=body.restart)
    return await db(representations.workspace, await attachments.carried_out(asked, row, attached=True))


@router.delete("/workspaces/{id}/volumes/{volume}", response=WorkspaceOut)
async def detach(request: ApiRequest, id: Text, volume: Text, restart: bool = False) -> WorkspaceOut:
    """Detach a volume from a workspace.

    Everything written is on the volume when this answers. The request is refused while a process still uses the volume.
    """
    workspace = await db(access.workspace, request.auth, id, "write")
    row = await db(access.volume, request.auth, volume, "write")
    asked = await db(attachments.detach, request.auth, workspace, row, restart=restart)
    return await db(representations.workspace, await attachments.carried_out(asked, row, attached=False))
