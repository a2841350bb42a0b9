"""Volumes."""

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from gateways.conventions import Body, Json
from workspaces import access
from workspaces.lifecycle import waiting
from workspaces.models import Volume
from workspaces.schemas import VolumeIn
from workspaces.volumes import volumes

router = Router()

_STATES = {"creating": "creating", "failed": "error", "deleting": "deleting", "deleted": "deleted"}


class NewVolume(Body):
    name: str


def _shown(volume: Volume) -> Json:
    return {
        "id": volume.id,
        "name": volume.name,
        "organizationId": volume.team_id,
        "state": _STATES.get(volume.state, "ready"),
        "errorReason": volume.reason or None,
        "createdAt": volume.created_at,
        "updatedAt": volume.created_at,
    }


@router.post("/volumes")
async def create_volume(request: ApiRequest, wanted: NewVolume) -> Json:
    return _shown(await waiting.volume_settled(await db(volumes.create, request.auth, VolumeIn(name=wanted.name))))


@router.get("/volumes")
async def list_volumes(request: ApiRequest) -> list[Json]:
    return await db(lambda: [_shown(volume) for volume in access.volumes(request.auth).order_by("-created_at")])


@router.get("/volumes/by-name/{id}")
@router.get("/volumes/{id}")
async def get_volume(request: ApiRequest, id: Text) -> Json:
    return _shown(await db(access.volume, request.auth, id))


@router.delete("/volumes/{id}")
async def delete_volume(request: ApiRequest, id: Text) -> None:
    await db(lambda: volumes.delete(request.auth, access.volume(request.auth, id, "write")))
