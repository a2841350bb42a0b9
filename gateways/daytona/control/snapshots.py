"""Snapshots, which are Daytona's templates."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from django.http import HttpResponseBase
from ninja import Query, Router
from pydantic import Field

from accounts.callers import ApiRequest, Caller
from common import streams
from common.api import Text
from common.db import db
from common.errors import Conflict
from gateways.conventions import Body, Json
from gateways.daytona import inputs, snapshots, wire
from workspaces import access
from workspaces.images import builds, catalog
from workspaces.images.schemas import ImageIn
from workspaces.models import Image, ImageBuild
from workspaces.schemas import WorkspacePatch
from workspaces.snapshots import taking

router = Router()

SNAPSHOT = "/snapshots/{path:id}"  # a name may have slashes, so the longer routes come first


class SnapshotIn(inputs.Size):
    name: str
    image_name: str | None = None
    build_info: inputs.BuildInfo | None = None


class Selection(Body):
    page: int = Field(1, ge=1)
    limit: int = Field(100, ge=1, le=1000)
    name: str = ""
    source_sandbox_id: str | None = None


def log_of(build: ImageBuild) -> HttpResponseBase:
    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(builds.follow(build)) as pages:
            async for page in pages:
                yield page.text.encode()

    return streams.attachment(chunks(), "build.log")


def _create(caller: Caller, wanted: SnapshotIn) -> ImageBuild:
    wanted.require_supported()
    WorkspacePatch.model_validate(wanted.sizes())
    if catalog.visible(caller).filter(name__iexact=wanted.name.strip()).exists():
        raise Conflict(f"A snapshot named {wanted.name} already exists.", code="name_taken")
    dockerfile = wanted.build_info.dockerfile if wanted.build_info else None
    image = ImageIn(name=wanted.name, reference=wanted.image_name, dockerfile=dockerfile)
    return builds.start(caller, image, sizes=wanted.sizes())


@router.post("/snapshots")
async def create_snapshot(request: ApiRequest, wanted: SnapshotIn) -> Json:
    # The SDK asks for the log only once it has seen this state, which a quick build could pass between two polls.
    return snapshots.shown(await db(_create, request.auth, wanted)) | {"state": "building"}


@router.get("/snapshots")
async def list_snapshots(request: ApiRequest, wanted: Query[Selection]) -> Json:
    items = [
        item
        for item in map(snapshots.shown, await db(snapshots.everything, request.auth))
        if wanted.name.lower() in item["name"].lower()
        and wanted.source_sandbox_id in (None, str(item["sourceSandboxId"]))
    ]
    return {
        "items": items[(wanted.page - 1) * wanted.limit :][: wanted.limit],
        "total": len(items),
        "page": wanted.page,
        "totalPages": -(-len(items) // wanted.limit),
    }


@router.get(f"{SNAPSHOT}/build-logs-url")
async def get_log_url(request: ApiRequest, id: Text) -> Json:
    await db(snapshots.find, request.auth, id)
    return {"url": wire.url(f"snapshots/{quote(id)}/build-logs")}


@router.get(f"{SNAPSHOT}/build-logs")
async def read_log(request: ApiRequest, id: Text) -> HttpResponseBase:
    source = await db(snapshots.find, request.auth, id)
    if not isinstance(source, ImageBuild):
        source = await db(access.named, builds.visible(request.auth).order_by("-created_at"), "build", source.name)
    return log_of(source)


@router.post(f"{SNAPSHOT}/activate")
async def activate_snapshot(request: ApiRequest, id: Text) -> Json:
    """Return the snapshot unchanged, since none ever becomes inactive in Roost."""
    return await get_snapshot(request, id)


@router.get(SNAPSHOT)
async def get_snapshot(request: ApiRequest, id: Text) -> Json:
    return snapshots.shown(await db(snapshots.find, request.auth, id))


@router.delete(SNAPSHOT)
async def delete_snapshot(request: ApiRequest, id: Text) -> None:
    match source := await db(snapshots.find, request.auth, id):
        case Image():
            await db(catalog.delete, request.auth, source)
        case ImageBuild():
            await db(builds.cancel, request.auth, source)
        case _:
            await db(taking.delete, request.auth, source)
