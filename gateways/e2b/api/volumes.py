"""Volumes, and the files in them."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from ninja import Query, Router

from accounts.callers import ApiRequest, Caller
from billing import throttle
from common import streams
from common.api import Text
from common.db import db
from common.errors import Conflict, Invalid, NotFound
from gateways.conventions import Body, Json
from gateways.e2b import mounts, tokens
from gateways.e2b.api import payloads
from gateways.e2b.envd.filesystem import list_all
from workspaces import access
from workspaces.agent.files import entries, schemas, transfer
from workspaces.agent.guests import Guest
from workspaces.lifecycle import waiting
from workspaces.models import Volume
from workspaces.schemas import VolumeIn
from workspaces.volumes import volumes

router = Router()

CONTENT = "/volumecontent/{id}"
_USER_ID = 1000
"""Of `user`, who should be able to change in a sandbox what was put there from outside."""


class NewVolume(Body):
    name: str


class Permissions(Body):
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


class WriteOptions(Permissions):
    force: bool | None = None


@router.post("/volumes")
async def create(request: ApiRequest, wanted: NewVolume) -> JsonResponse:
    volume = await waiting.volume_settled(await db(volumes.create, request.auth, VolumeIn(name=wanted.name)))
    return JsonResponse(_with_token(request.auth, volume), status=201)


@router.get("/volumes")
def list_volumes(request: ApiRequest) -> JsonResponse:
    return payloads.listing([{"volumeID": row.id, "name": row.name} for row in access.volumes(request.auth)])


@router.get("/volumes/{id}")
def get(request: ApiRequest, id: str) -> Json:
    return _with_token(request.auth, access.volume(request.auth, id))


@router.delete("/volumes/{id}")
async def delete(request: ApiRequest, id: str) -> HttpResponse:
    volume = await db(access.volume, request.auth, id, "write")
    await mounts.release(request.auth, volume)
    await waiting.volume_settled(await db(volumes.delete, request.auth, volume))
    return HttpResponse(status=204)


def _with_token(caller: Caller, volume: Volume) -> Json:
    return {"volumeID": volume.id, "name": volume.name, "token": tokens.issue_to(caller, "volume", volume.id)}


@dataclass
class VolumePath:
    guest: Guest
    root: str
    path: str

    @property
    def where(self) -> Json:
        return {"path": self.path, "user": "root"}

    def describe(self, entry: schemas.Entry) -> Json:
        return {
            **entry.model_dump(include={"name", "uid", "gid", "target"}, exclude_none=True),
            "path": entry.path.removeprefix(self.root) or "/",
            "type": "unknown" if entry.type == "other" else entry.type,
            "size": entry.size_bytes,
            "mode": int(entry.mode, 8),
            "atime": entry.accessed_at,
            "mtime": entry.modified_at,
            "ctime": entry.changed_at,
        }

    async def set_permissions(self, permissions: Permissions, default_id: int | None = None) -> Json:
        uid, gid = (default_id if number is None else number for number in (permissions.uid, permissions.gid))
        owners = {name: str(number) for name, number in (("owner", uid), ("group", gid)) if number is not None}
        mode = None if permissions.mode is None else f"{permissions.mode:04o}"
        return self.describe(await entries.change(self.guest, schemas.ChangeIn(**self.where, **owners, mode=mode)))

    async def make_parents(self, permissions: Permissions) -> None:
        """Create the missing folders above the path, with the same owner as the new entry."""
        missing, path = [], self.path
        while not await self.exists(path := posixpath.dirname(path)):
            missing.append(VolumePath(self.guest, self.root, path))
        for folder in reversed(missing):
            await entries.make_folder(self.guest, schemas.FolderIn(**folder.where))
            await folder.set_permissions(Permissions(uid=permissions.uid, gid=permissions.gid), _USER_ID)

    async def exists(self, path: str) -> bool:
        with suppress(NotFound):
            return bool(await entries.stat(self.guest, schemas.StatIn(path=path, user="root")))
        return False


async def _locate(request: HttpRequest, id: str, path: str) -> VolumePath:
    caller = await db(tokens.holder, "volume", id, request.headers.get("Authorization", "").removeprefix("Bearer "))
    request.auth = caller  # type: ignore[attr-defined]
    await throttle.check(caller)
    guest, root = await mounts.reach(caller, await db(access.volume, caller, id, "use"))
    return VolumePath(guest, root, root + posixpath.normpath("/" + path.lstrip("/")).rstrip("/"))


@router.get(f"{CONTENT}/path", auth=None)
async def stat(request: HttpRequest, id: str, path: Text) -> Json:
    target = await _locate(request, id, path)
    return target.describe(await entries.stat(target.guest, schemas.StatIn(**target.where)))


@router.patch(f"{CONTENT}/path", auth=None)
async def change(request: HttpRequest, id: str, path: Text, wanted: Permissions) -> Json:
    return await (await _locate(request, id, path)).set_permissions(wanted)


@router.delete(f"{CONTENT}/path", auth=None)
async def remove(request: HttpRequest, id: str, path: Text) -> HttpResponse:
    target = await _locate(request, id, path)
    if target.path == target.root:
        raise Invalid("path: name something in the volume. To remove all of it, destroy the volume.")
    await entries.remove(target.guest, schemas.RemoveIn(**target.where, recursive=True))
    return HttpResponse(status=204)


@router.get(f"{CONTENT}/dir", auth=None)
async def list_folder(request: HttpRequest, id: str, path: Text, depth: int = 1) -> JsonResponse:
    target = await _locate(request, id, path)
    found = await list_all(target.guest, schemas.ListIn(**target.where, depth=depth))
    return payloads.listing([target.describe(entry) for entry in found if entry.path != f"{target.root}/lost+found"])


@router.post(f"{CONTENT}/dir", auth=None)
async def make_folder(request: HttpRequest, id: str, path: Text, wanted: Query[WriteOptions]) -> JsonResponse:
    target = await _locate(request, id, path)
    if not wanted.force and not await target.exists(posixpath.dirname(target.path)):
        raise NotFound(f"The folder above {path} was not found. Pass force to make it too.")
    await target.make_parents(wanted)
    await entries.make_folder(target.guest, schemas.FolderIn(**target.where, exist_ok=bool(wanted.force)))
    return JsonResponse(await target.set_permissions(wanted, _USER_ID), status=201)


@router.get(f"{CONTENT}/file", auth=None)
async def read(request: HttpRequest, id: str, path: Text) -> HttpResponseBase:
    target = await _locate(request, id, path)
    download = await transfer.read(target.guest, schemas.ReadIn(**target.where))
    return streams.attachment(download.chunks, posixpath.basename(path), download.size_bytes)


@router.put(f"{CONTENT}/file", auth=None)
async def write(request: HttpRequest, id: str, path: Text, wanted: Query[WriteOptions]) -> JsonResponse:
    chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
    target = await _locate(request, id, path)
    if wanted.force is False and await target.exists(target.path):
        raise Conflict(f"{path} exists. Pass force to overwrite it.", code="already_exists")
    await target.make_parents(wanted)
    await transfer.write(target.guest, schemas.WriteIn(**target.where), chunks)
    return JsonResponse(await target.set_permissions(wanted, _USER_ID), status=201)
