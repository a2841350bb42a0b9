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
from gateways.e2b.api import shapes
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


class Rights(Body):
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


class Writing(Rights):
    force: bool | None = None


@router.post("/volumes")
async def create(request: ApiRequest, wanted: NewVolume) -> JsonResponse:
    volume = await waiting.volume_settled(await db(volumes.create, request.auth, VolumeIn(name=wanted.name)))
    return JsonResponse(_with_token(request.auth, volume), status=201)


@router.get("/volumes")
def list_volumes(request: ApiRequest) -> JsonResponse:
    return shapes.listing([{"volumeID": row.id, "name": row.name} for row in access.volumes(request.auth)])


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
class Place:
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

    async def give(self, rights: Rights, default_id: int | None = None) -> Json:
        uid, gid = (default_id if number is None else number for number in (rights.uid, rights.gid))
        owners = {name: str(number) for name, number in (("owner", uid), ("group", gid)) if number is not None}
        mode = None if rights.mode is None else f"{rights.mode:04o}"
        return self.describe(await entries.change(self.guest, schemas.ChangeIn(**self.where, **owners, mode=mode)))

    async def make_parents(self, rights: Rights) -> None:
        """They get the owner of what they are made for."""
        missing, path = [], self.path
        while not await self.exists(path := posixpath.dirname(path)):
            missing.append(Place(self.guest, self.root, path))
        for folder in reversed(missing):
            await entries.make_folder(self.guest, schemas.FolderIn(**folder.where))
            await folder.give(Rights(uid=rights.uid, gid=rights.gid), _USER_ID)

    async def exists(self, path: str) -> bool:
        with suppress(NotFound):
            return bool(await entries.stat(self.guest, schemas.StatIn(path=path, user="root")))
        return False


async def _place(request: HttpRequest, id: str, path: str) -> Place:
    caller = await db(tokens.holder, "volume", id, request.headers.get("Authorization", "").removeprefix("Bearer "))
    request.auth = caller  # type: ignore[attr-defined]
    await throttle.check(caller)
    guest, root = await mounts.reach(caller, await db(access.volume, caller, id, "use"))
    return Place(guest, root, root + posixpath.normpath("/" + path.lstrip("/")).rstrip("/"))


@router.get(f"{CONTENT}/path", auth=None)
async def stat(request: HttpRequest, id: str, path: Text) -> Json:
    place = await _place(request, id, path)
    return place.describe(await entries.stat(place.guest, schemas.StatIn(**place.where)))


@router.patch(f"{CONTENT}/path", auth=None)
async def change(request: HttpRequest, id: str, path: Text, wanted: Rights) -> Json:
    return await (await _place(request, id, path)).give(wanted)


@router.delete(f"{CONTENT}/path", auth=None)
async def remove(request: HttpRequest, id: str, path: Text) -> HttpResponse:
    place = await _place(request, id, path)
    if place.path == place.root:
        raise Invalid("path: name something in the volume. To remove all of it, destroy the volume.")
    await entries.remove(place.guest, schemas.RemoveIn(**place.where, recursive=True))
    return HttpResponse(status=204)


@router.get(f"{CONTENT}/dir", auth=None)
async def list_folder(request: HttpRequest, id: str, path: Text, depth: int = 1) -> JsonResponse:
    place = await _place(request, id, path)
    found = await list_all(place.guest, schemas.ListIn(**place.where, depth=depth))
    return shapes.listing([place.describe(entry) for entry in found if entry.path != f"{place.root}/lost+found"])


@router.post(f"{CONTENT}/dir", auth=None)
async def make_folder(request: HttpRequest, id: str, path: Text, wanted: Query[Writing]) -> JsonResponse:
    place = await _place(request, id, path)
    if not wanted.force and not await place.exists(posixpath.dirname(place.path)):
        raise NotFound(f"The folder above {path} was not found. Pass force to make it too.")
    await place.make_parents(wanted)
    await entries.make_folder(place.guest, schemas.FolderIn(**place.where, exist_ok=bool(wanted.force)))
    return JsonResponse(await place.give(wanted, _USER_ID), status=201)


@router.get(f"{CONTENT}/file", auth=None)
async def read(request: HttpRequest, id: str, path: Text) -> HttpResponseBase:
    place = await _place(request, id, path)
    download = await transfer.read(place.guest, schemas.ReadIn(**place.where))
    return streams.attachment(download.chunks, posixpath.basename(path), download.size_bytes)


@router.put(f"{CONTENT}/file", auth=None)
async def write(request: HttpRequest, id: str, path: Text, wanted: Query[Writing]) -> JsonResponse:
    chunks = streams.body_of(request).chunks(transfer.MAX_UPLOAD_BYTES)
    place = await _place(request, id, path)
    if wanted.force is False and await place.exists(place.path):
        raise Conflict(f"{path} exists. Pass force to overwrite it.", code="already_exists")
    await place.make_parents(wanted)
    await transfer.write(place.guest, schemas.WriteIn(**place.where), chunks)
    return JsonResponse(await place.give(wanted, _USER_ID), status=201)
