"""Making, finding, pausing and killing sandboxes."""

from typing import Literal
from urllib.parse import parse_qsl, unquote

from django.db import transaction
from django.http import HttpResponse, JsonResponse
from ninja import Router
from pydantic import AwareDatetime, Field

from accounts.callers import ApiRequest, Caller
from common.api import IdempotencyKey, Paging, page, storable
from common.db import db
from common.errors import Invalid, RoostError
from common.input_limits import bounded_query
from gateways.conventions import Body, Json
from gateways.e2b import mounts, network, sandboxes, templates
from gateways.e2b.api import payloads
from gateways.e2b.models import Sandbox, TemplateBuild
from gateways.e2b.wire import Unsupported
from workspaces import access
from workspaces.agent import metrics
from workspaces.agent.commands import running
from workspaces.agent.commands.schemas import ExecIn, StartIn
from workspaces.lifecycle import creation, requests, updates, waiting
from workspaces.lifecycle.states import State
from workspaces.models import Workspace
from workspaces.schemas import WorkspaceIn, WorkspacePatch

router = Router()

SANDBOX = "/sandboxes/{id}"
READY_TIMEOUT_S = 300


class Filters(Body):
    metadata: str = Field("", max_length=100_000)
    state: str = "running,paused"
    template: str | None = None
    started_after: AwareDatetime | None = None
    order: Literal["asc", "desc"] = "desc"
    limit: int = Field(100, ge=1, le=1000)
    next_token: str | None = None


def done() -> HttpResponse:
    return HttpResponse(status=204)


@router.post("/sandboxes")
@router.post("/v2/sandboxes")
async def create(request: ApiRequest, wanted: payloads.NewSandbox, key: IdempotencyKey = None) -> JsonResponse:
    caller = request.auth
    if wanted.iam:
        raise Unsupported("workload identity (iam)")
    if wanted.auto_resume and wanted.auto_resume.enabled and wanted.on_expiry == "stop":
        raise Invalid("autoResume needs the sandbox's memory, which autoPauseMemory=false gives up.")
    for mount in wanted.volume_mounts or ():
        await mounts.release(caller, await db(access.volume, caller, mount.name, "write"))
    template = await db(templates.resolve, caller, wanted.template)
    sandbox = await db(_create, caller, wanted, template, key or "")
    is_new = not sandbox.workspace.repeated
    async with sandboxes.launching(caller, sandbox, wanted.timeout):
        if template.build and is_new:
            await _start_up(caller, sandbox, template.build)
    return JsonResponse(await db(payloads.connection, caller, sandbox), status=201)


@transaction.atomic
def _create(caller: Caller, wanted: payloads.NewSandbox, template: templates.Template, key: str) -> Sandbox:
    given = wanted.network or network.Network()
    settings: Json = {
        "labels": wanted.metadata or {},
        "env": wanted.env_vars or {},
        "idle_timeout_s": 0,
        **sandboxes.timers_for(wanted.timeout, wanted.paused_retention_seconds),
        "on_expiry": wanted.on_expiry,
        "network": network.translate(caller, given, wanted.allow_internet_access),
    }
    if wanted.volume_mounts:
        settings["volumes"] = [{"volume": mount.name, "path": mount.path} for mount in wanted.volume_mounts]
    workspace = creation.create(caller, WorkspaceIn(**template.source | wanted.size | settings), key)
    facts = {
        "template": template.name,
        "auto_resume": bool(wanted.auto_resume and wanted.auto_resume.enabled),
        "internet": wanted.allow_internet_access,
        "network": given.model_dump(by_alias=True, exclude_none=True),
    }
    sandbox, _ = Sandbox.objects.get_or_create(facts, workspace=workspace)
    sandbox.workspace = workspace
    return sandbox


async def _start_up(caller: Caller, sandbox: Sandbox, build: TemplateBuild) -> None:
    guest = await sandboxes.reach(caller, sandbox)
    if build.start_command:
        await running.start(guest, StartIn(command=["/bin/bash", "-l", "-c", build.start_command]))
    if build.ready_command:
        probe = ["/bin/bash", "-l", "-c", 'until bash -c "$0"; do sleep 0.1; done', build.ready_command]
        if (await running.run(guest, ExecIn(command=probe, timeout_s=READY_TIMEOUT_S))).exit_code:
            raise RoostError(f"The template's ready command has not succeeded within {READY_TIMEOUT_S} s.")


@router.get("/sandboxes")
@router.get("/v2/sandboxes")
async def list_sandboxes(request: ApiRequest) -> JsonResponse:
    defaults = {} if request.path.startswith("/v2/") else {"state": "running", "limit": 1000}
    states = {"state": ",".join(request.GET.getlist("state"))} if "state" in request.GET else {}
    return await db(_list, request.auth, Filters.model_validate(defaults | request.GET.dict() | states))


def _list(caller: Caller, wanted: Filters) -> JsonResponse:
    try:
        labels = storable(
            {unquote(name): unquote(value) for name, value in parse_qsl(bounded_query(wanted.metadata), True)}
        )
    except ValueError as error:
        raise Invalid(f"metadata: {error}") from None
    rows = access.workspaces(caller).filter(e2b__isnull=False, labels__contains=labels)
    if "paused" not in wanted.state:
        rows = rows.filter(wanted=State.RUNNING)
    if "running" not in wanted.state:
        rows = rows.exclude(wanted=State.RUNNING)
    if wanted.template:
        rows = rows.filter(e2b__template=wanted.template)
    if wanted.started_after:
        rows = rows.filter(created_at__gte=wanted.started_after)
    rows = rows.select_related("e2b").prefetch_related("attachments__volume")
    found = page(rows, Paging(limit=wanted.limit, cursor=wanted.next_token), oldest_first=wanted.order == "asc")
    return payloads.listing([payloads.summary(row.e2b) for row in found["items"]], found["next_cursor"])


@router.get(SANDBOX)
async def get(request: ApiRequest, id: str) -> Json:
    return await db(lambda: payloads.detail(request.auth, sandboxes.find(request.auth, id)))


@router.delete(SANDBOX)
async def kill(request: ApiRequest, id: str) -> HttpResponse:
    sandbox = await db(sandboxes.find, request.auth, id, "write")
    await waiting.settled(await db(requests.request, request.auth, sandbox.workspace, "delete"))
    return done()


@router.post(f"{SANDBOX}/connect")
@router.post(f"{SANDBOX}/resume")
@router.post(f"/v2{SANDBOX}/connect")
async def connect(request: ApiRequest, id: str, wanted: payloads.Connect | None = None) -> JsonResponse:
    caller, wanted = request.auth, wanted or payloads.Connect()
    sandbox = await db(sandboxes.find, caller, id, "use")
    if was_paused := sandboxes.is_paused(sandbox.workspace):
        await sandboxes.resume(caller, sandbox, wanted.timeout, keep_memory=wanted.memory is not False, **wanted.size)
    elif "write" in caller.scopes:
        await db(sandboxes.set_timeout, caller, sandbox, wanted.timeout, only_extend=True)
    return JsonResponse(await db(payloads.connection, caller, sandbox), status=201 if was_paused else 200)


@router.post(f"{SANDBOX}/pause")
async def pause(request: ApiRequest, id: str, wanted: payloads.Memory | None = None) -> HttpResponse:
    sandbox = await db(sandboxes.find, request.auth, id, "write")
    await sandboxes.pause(request.auth, sandbox, keep_memory=not wanted or wanted.memory is not False)
    return done()


@router.post(f"{SANDBOX}/timeout")
async def set_timeout(request: ApiRequest, id: str, wanted: payloads.Timeout) -> HttpResponse:
    await db(sandboxes.set_timeout, request.auth, await db(sandboxes.find, request.auth, id, "write"), wanted.timeout)
    return done()


@router.post(f"{SANDBOX}/refreshes")
async def refresh(request: ApiRequest, id: str, wanted: payloads.Refresh | None = None) -> HttpResponse:
    sandbox = await db(sandboxes.find, request.auth, id, "write")
    await db(sandboxes.set_timeout, request.auth, sandbox, (wanted or payloads.Refresh()).duration, only_extend=True)
    return done()


@router.put(f"{SANDBOX}/paused-retention")
async def set_retention(request: ApiRequest, id: str, wanted: payloads.Retention) -> HttpResponse:
    sandbox = await db(sandboxes.find, request.auth, id, "write")
    patch = WorkspacePatch(**sandboxes.retention(wanted.paused_retention_seconds))
    await db(updates.update, request.auth, sandbox.workspace, patch)
    return done()


@router.put(f"{SANDBOX}/network")
async def set_network(request: ApiRequest, id: str, wanted: payloads.NetworkUpdate) -> HttpResponse:
    @transaction.atomic
    def change() -> Workspace:
        sandbox = sandboxes.find(request.auth, id, "write")
        patch = WorkspacePatch(network=network.translate(request.auth, wanted, wanted.allow_internet_access))
        workspace = updates.update(request.auth, sandbox.workspace, patch)
        kept = {name: value for name, value in sandbox.network.items() if name not in ("allowOut", "denyOut")}
        sandbox.network = kept | wanted.model_dump(include={"allow_out", "deny_out"}, by_alias=True, exclude_none=True)
        sandbox.internet = wanted.allow_internet_access
        sandbox.save(update_fields=["network", "internet"])
        return workspace

    await waiting.carried_out(await db(change))
    return done()


@router.get(f"{SANDBOX}/metrics")
async def get_metrics(request: ApiRequest, id: str, start: int = 0, end: int = 2**62) -> JsonResponse:
    workspace = (await db(sandboxes.find, request.auth, id)).workspace
    return payloads.listing(
        [
            {
                "timestamp": sample.at,
                "timestampUnix": int(sample.at.timestamp()),
                "cpuCount": workspace.cpu,
                "cpuUsedPct": sample.cpu_percent,
                "memUsed": sample.memory_used_bytes,
                "memTotal": sample.memory_total_bytes,
                "memCache": 0,
                "diskUsed": sample.disk_used_bytes,
                "diskTotal": sample.disk_total_bytes,
            }
            for sample in await metrics.recent(workspace)
            if start <= int(sample.at.timestamp()) <= end
        ]
    )
