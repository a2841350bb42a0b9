"""Building templates, and their tags."""

from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from ninja import Query, Router
from pydantic import Field

from accounts.callers import ApiRequest, Caller
from common import streams
from common.api import Text
from common.db import db
from common.errors import Conflict, NotFound, Unauthenticated
from common.lookup import found
from gateways.conventions import Body, Json
from gateways.e2b import recipes, templates, tokens
from gateways.e2b.api import payloads
from gateways.e2b.models import TemplateBuild
from gateways.e2b.templates import DEFAULT_TAG
from gateways.e2b.wire import ENVD_VERSION
from workspaces.images import builds, uploads
from workspaces.schemas import Cpu, MemoryMib
from workspaces.snapshots import taking

router = Router()

MAX_BUILDS = 2000
_UPLOAD_TIME_S = 3600
_STATUSES = {"queued": "building", "running": "building", "ready": "ready"}


class NewBuild(Body):
    name: str = ""
    alias: str = ""
    tags: list[str] = Field([], max_length=100)
    cpu: Cpu = Field(1, alias="cpuCount")
    memory_mib: MemoryMib = Field(1024, alias="memoryMB")


class Tagging(Body):
    name: str = ""
    target: str = ""
    tags: list[str] = Field(min_length=1, max_length=100)


def _tags(name: str, given: list[str]) -> list[str]:
    return list(dict.fromkeys(templates.split(tag if ":" in tag else f"{name}:{tag}")[1] for tag in given))


@router.post("/v3/templates")
def request_build(request: ApiRequest, wanted: NewBuild) -> JsonResponse:
    caller = request.auth
    caller.require("write")
    name, tag = templates.split(wanted.name or wanted.alias)
    tags = _tags(name, [tag, *wanted.tags] if tag else wanted.tags) or [DEFAULT_TAG]
    _prune(caller, name)
    if templates.builds(caller).count() >= MAX_BUILDS:
        raise Conflict(f"Your team has {MAX_BUILDS} builds of templates. Delete some templates.")
    build = TemplateBuild.objects.create(
        team=caller.team, name=name, tags=tags, cpu=wanted.cpu, memory_mib=wanted.memory_mib
    )
    shown = {"templateID": name, "buildID": build.id, "public": False, "names": [name], "aliases": [name], "tags": tags}
    return JsonResponse(shown, status=202)


def _prune(caller: Caller, name: str) -> None:
    """Delete a template's builds that have no tag any more, and old ones that never became ready."""
    ready = templates.ready(caller, name)
    old = templates.builds(caller).filter(name=name, created_at__lt=timezone.now() - timedelta(days=1))
    templates.drop(caller, [row for row in ready if not row.tags] + [row for row in old if row not in ready])


@router.post("/templates/tags")
def assign_tags(request: ApiRequest, wanted: Tagging) -> JsonResponse:
    if not (build := templates.build_named(request.auth, wanted.target)):
        raise NotFound(f"The template {wanted.target[:80]!r} was not found.")
    tags = _tags(build.name, wanted.tags)
    templates.retag(request.auth, build.name, tags, build)
    return JsonResponse({"buildID": build.id, "tags": tags}, status=201)


@router.delete("/templates/tags")
def remove_tags(request: ApiRequest, wanted: Tagging) -> HttpResponse:
    name = _ready(request.auth, wanted.name)[0].name
    templates.retag(request.auth, name, _tags(name, wanted.tags), None)
    return HttpResponse(status=204)


@router.put("/templates/uploads/{files_hash}", auth=None)
async def upload(request: HttpRequest, files_hash: Text, until: int, token: str) -> HttpResponse:
    caller = await db(tokens.holder, "upload", f"{files_hash}:{until}", token)
    if until < timezone.now().timestamp():
        raise Unauthenticated("This upload link has expired. Start the build again.")
    await uploads.receive(caller, streams.body_of(request).chunks(uploads.max_bytes()), recipes.upload_name(files_hash))
    return HttpResponse()


@router.get("/templates/aliases/{path:name}")
def find_alias(request: ApiRequest, name: Text) -> Json:
    with suppress(NotFound):
        return {"templateID": _ready(request.auth, name)[0].name, "public": False}
    return {"templateID": templates.resolve(request.auth, name).name, "public": False}


@router.get("/templates/{path:name}/files/{files_hash}")
def offer_upload(request: ApiRequest, name: str, files_hash: Text) -> JsonResponse:
    # One that is about to be cleared away counts as missing.
    fresh = uploads.of(request.auth).filter(created_at__gt=timezone.now() - uploads.KEPT / 2)
    until = int(timezone.now().timestamp()) + _UPLOAD_TIME_S
    token = tokens.issue_to(request.auth, "upload", f"{files_hash}:{until}")
    url = f"{settings.ROOST_URL}/templates/uploads/{files_hash}?until={until}&token={token}"
    return JsonResponse(
        {"present": fresh.filter(name=recipes.upload_name(files_hash)).exists(), "url": url}, status=201
    )


@router.post("/v2/templates/{path:name}/builds/{uuid:build_id}")
def start_build(request: ApiRequest, name: str, build_id: UUID, recipe: recipes.Recipe) -> HttpResponse:
    build = found(templates.builds(request.auth), "build", pk=build_id)
    if build.job_id is None:
        parent = templates.build_named(request.auth, recipe.from_template or "")
        build.start_command = recipe.start_cmd or (parent.start_command if parent else "")
        build.ready_command = recipe.ready_cmd or (parent.ready_command if parent else "")
        build.job = builds.start(request.auth, recipes.translate(request.auth, build, recipe))
        build.save(update_fields=["job", "start_command", "ready_command"])
    return HttpResponse(status=202)


@router.get("/templates/{path:name}/builds/{uuid:build_id}/status")
def get_status(
    request: ApiRequest, name: str, build_id: UUID, offset: int = Query(0, alias="logsOffset", ge=0, lt=2**31)
) -> Json:
    build = found(templates.builds(request.auth).select_related("job"), "build", pk=build_id)
    job = build.job
    # The SDKs count entries, so each stored piece of the log is one.
    lines = [piece.text.rstrip("\n") for piece in job.output.order_by("end")[offset : offset + 100]] if job else []
    shown = {"templateID": build.name, "buildID": build.id, "status": _status(build), "logs": lines}
    entries = [{"timestamp": timezone.now(), "level": "info", "message": line} for line in lines]
    return shown | {"logEntries": entries} | ({"reason": {"message": job.reason}} if job and job.reason else {})


@router.get("/templates/{path:name}/tags")
def list_tags(request: ApiRequest, name: Text) -> JsonResponse:
    rows = _ready(request.auth, name)
    return payloads.listing(
        [{"tag": tag, "buildID": row.id, "createdAt": row.created_at} for row in rows for tag in row.tags]
    )


@router.get("/templates/{path:name}/builds")
def list_builds(request: ApiRequest, name: Text) -> JsonResponse:
    rows = templates.builds(request.auth).filter(name=name.lower()).select_related("job")
    return payloads.listing([_build(row) for row in rows])


@router.get("/v2/templates")
def list_templates(request: ApiRequest) -> JsonResponse:
    names = sorted(set(templates.builds(request.auth).values_list("name", flat=True)))
    return payloads.listing([_template(rows) for name in names if (rows := templates.ready(request.auth, name))])


@router.get("/v2/templates/{path:name}")
def get_template(request: ApiRequest, name: Text) -> Json:
    return _template(_ready(request.auth, name))


@router.delete("/templates/{path:name}")
def delete(request: ApiRequest, name: Text) -> HttpResponse:
    """Delete a template with all its builds, or a snapshot."""
    rows = list(templates.builds(request.auth).filter(name=name.lower()).select_related("job"))
    if not rows and (snapshot := templates.snapshots(request.auth, name).first()):
        taking.delete(request.auth, snapshot)
    elif not rows:
        raise NotFound(f"The template {name[:80]!r} was not found.")
    for row in rows:
        if row.job:
            builds.cancel(request.auth, row.job)
    templates.drop(request.auth, rows)
    return HttpResponse(status=204)


def _ready(caller: Caller, name: str) -> list[TemplateBuild]:
    if not (rows := templates.ready(caller, name.lower())):
        raise NotFound(f"The template {name[:80]!r} was not found.")
    return rows


def _status(build: TemplateBuild) -> str:
    return _STATUSES.get(build.job.state, "error") if build.job else "waiting"


def _build(build: TemplateBuild) -> Json:
    return {
        "buildID": build.id,
        "status": _status(build),
        "tags": build.tags,
        "createdAt": build.created_at,
        "updatedAt": (build.job and build.job.ended_at) or build.created_at,
        "cpuCount": build.cpu,
        "memoryMB": build.memory_mib,
        "envdVersion": ENVD_VERSION,
    }


def _template(rows: list[TemplateBuild]) -> Json:
    newest = _build(rows[0])
    shown = newest | {"templateID": rows[0].name, "names": [rows[0].name], "aliases": [rows[0].name], "public": False}
    shown |= {"createdAt": rows[-1].created_at, "createdBy": None, "lastSpawnedAt": None, "spawnCount": 0}
    shown |= {"buildCount": len(rows), "buildStatus": "ready", "isDefault": False, "diskSizeMB": 0}
    return shown | next(({"defaultBuild": _build(row)} for row in rows if DEFAULT_TAG in row.tags), {})
