"""Images, their builds, and the uploads that builds use."""

from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from ninja import Query, Router, Status
from pydantic import ValidationError

from accounts.callers import ApiRequest
from common import streams
from common.api import CreateKey, Page, Paging, Text, page
from common.db import db
from common.errors import Invalid, RoostError
from common.lookup import found
from workspaces import access
from workspaces.images import builds, catalog, uploads
from workspaces.images.schemas import BuildOut, ImageIn, ImageOut, LogPage, ManyIn, Outcome, Position, UploadOut
from workspaces.lifecycle import create_keys
from workspaces.models import ImageBuild

router = Router(tags=["images"])

IMAGE = "/images/{path:name}"
MADE = {201: ImageOut, 202: BuildOut}


async def _made(build: ImageBuild, wait: bool) -> Status[Any]:
    return Status(201, catalog.shown(await builds.wait_for_image(build))) if wait else Status(202, BuildOut.of(build))


@router.post("/images", response=MADE)
async def create_image(request: ApiRequest, body: ImageIn, wait: bool = True, key: CreateKey = "") -> Status[Any]:
    """Pull, import or build an image. With `wait=false` the answer is its build."""
    return await _made(await db(create_keys.once, key, ImageBuild, builds.start, request.auth, body), wait)


@router.get("/images", response=Page[ImageOut])
async def list_images(request: ApiRequest, paging: Query[Paging], label: Query[list[Text]] = []) -> dict[str, Any]:  # noqa: B006
    listed = await db(lambda: page(access.labelled(catalog.visible(request.auth), label), paging))
    return listed | {"items": [catalog.shown(image) for image in listed["items"]]}


@streams.upload(router, "PUT", IMAGE, response=MADE)
async def upload_image(request: ApiRequest, name: Text, shared: bool = False, wait: bool = True) -> Status[Any]:
    """Import an image. The body is an OCI archive, or what `docker save` writes, plain or compressed."""
    request.auth.require("admin" if shared else "write")
    try:
        wanted = ImageIn(name=name, shared=shared, archive=UUID(int=0))  # before the body is read
    except ValidationError as error:
        raise Invalid(f"name: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    upload = await uploads.receive(request.auth, streams.body_of(request).chunks(uploads.max_bytes()))
    try:
        build = await db(builds.start, request.auth, wanted.model_copy(update={"archive": upload.id}), uses_up=True)
    except RoostError:
        await db(uploads.delete, upload)
        raise
    return await _made(build, wait)


@router.get(IMAGE, response=ImageOut)
async def get_image(request: ApiRequest, name: Text) -> ImageOut:
    return catalog.shown(await db(catalog.get, request.auth, name))


@router.delete(IMAGE, response={204: None})
async def delete_image(request: ApiRequest, name: Text) -> Status[None]:
    """Delete an image. Workspaces that were made from it go on working."""
    await db(lambda: catalog.delete(request.auth, catalog.get(request.auth, name)))
    return Status(204, None)


@router.post("/image-builds", response=Page[Outcome])
async def create_images(request: ApiRequest, body: ManyIn, wait: bool = True) -> dict[str, Any]:
    """Register many images in one call. The results are in the order of `items`."""

    async def outcome(name: str, started: ImageBuild | RoostError) -> Outcome:
        if isinstance(started, RoostError):
            return Outcome(name=name, build=None, error=started.as_json())
        build = await builds.ended(started) if wait else started
        error = builds.failure(build)
        return Outcome(name=name, build=BuildOut.of(build), error=error.as_json() if error else None)

    started = await db(builds.start_many, request.auth, body.items)
    return {
        "items": [await outcome(str(item.get("name", "")), it) for item, it in zip(body.items, started, strict=True)]
    }


@router.get("/image-builds", response=Page[BuildOut])
async def list_builds(request: ApiRequest, paging: Query[Paging], label: Query[list[Text]] = []) -> dict[str, Any]:  # noqa: B006
    return await db(lambda: page(access.labelled(builds.visible(request.auth), label), paging))


@router.get("/image-builds/{id}", response=BuildOut)
async def get_build(request: ApiRequest, id: UUID) -> ImageBuild:
    return await db(builds.get, request.auth, id)


@router.post("/image-builds/{id}/cancel", response=BuildOut)
async def cancel_build(request: ApiRequest, id: UUID) -> ImageBuild:
    return await db(lambda: builds.cancel(request.auth, builds.get(request.auth, id)))


@router.get("/image-builds/{id}/log", response=LogPage)
async def read_log(request: ApiRequest, id: UUID, position: Query[Position]) -> LogPage:
    return await db(lambda: builds.log(builds.get(request.auth, id), position.offset))


@router.get("/image-builds/{id}/log/stream", openapi_extra=streams.replies_with(streams.JSON_LINES, "One part a line"))
async def follow_log(request: ApiRequest, id: UUID, position: Query[Position]) -> HttpResponseBase:
    return await streams.json_lines(builds.follow(await db(builds.get, request.auth, id), position.offset))


@streams.upload(router, "POST", "/uploads", response={201: UploadOut})
async def create_upload(request: ApiRequest) -> Status[Any]:
    """Upload a build's context as a tar archive, or an image's archive. The upload is kept for a day."""
    return Status(201, await uploads.receive(request.auth, streams.body_of(request).chunks(uploads.max_bytes())))


@router.delete("/uploads/{id}", response={204: None})
async def delete_upload(request: ApiRequest, id: UUID) -> Status[None]:
    await db(lambda: uploads.delete(found(uploads.of(request.auth), "upload", pk=id)))
    return Status(204, None)
