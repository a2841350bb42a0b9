"""Making, starting, stopping, copying and deleting. A request is held until it is done, so the SDK need not poll."""

from django.http import HttpResponseBase
from ninja import Router

from accounts.callers import ApiRequest, Caller
from common.api import Text
from common.db import db
from common.errors import NotFound
from gateways.conventions import Body, Json
from gateways.daytona import inputs, representations, sandboxes, wire
from gateways.daytona.control.snapshots import log_of
from workspaces.lifecycle import requests, waiting
from workspaces.lifecycle.states import State
from workspaces.models import ImageBuild, Workspace
from workspaces.snapshots import forks, taking
from workspaces.snapshots.schemas import ForkIn, SnapshotIn

router = Router()

SANDBOX = "/sandbox/{id}"


class Named(Body):
    name: str | None = None


async def carried_out(asked: Workspace) -> Json:
    return await db(representations.shown, await waiting.carried_out(asked))


def _request(caller: Caller, id: str, action: requests.Action) -> Workspace:
    workspace = sandboxes.workspace(caller, id, "write")
    if action == "stop" and workspace.delete_after_stop_s == 0 and not workspace.delete_at:
        action = "delete"
    if action == "stop" and workspace.state == State.ARCHIVED:
        return workspace
    return requests.request(caller, workspace, action)


@router.post("/sandbox")
async def create_sandbox(request: ApiRequest, wanted: inputs.SandboxIn) -> Json:
    sandbox = await db(sandboxes.create, request.auth, wanted)
    if sandbox.build:
        return representations.awaiting_image(sandbox, sandbox.build, "pending_build")
    assert sandbox.workspace
    return await carried_out(sandbox.workspace)


@router.get(SANDBOX)
async def get_sandbox(request: ApiRequest, id: Text) -> Json:
    try:
        return await db(lambda: representations.shown(sandboxes.workspace(request.auth, id)))
    except NotFound:
        sandbox = await db(sandboxes.waiting_for_image, request.auth, id)
        if not (sandbox and sandbox.build):
            raise
    if sandbox.build.state != ImageBuild.State.READY:
        return representations.awaiting_image(sandbox, sandbox.build)
    return await db(representations.shown, await waiting.settled(await db(sandboxes.finish, request.auth, sandbox)))


@router.delete(SANDBOX)
async def delete_sandbox(request: ApiRequest, id: Text) -> Json:
    if (sandbox := await db(sandboxes.waiting_for_image, request.auth, id)) and sandbox.build:
        request.auth.require("write")
        gone = representations.awaiting_image(sandbox, sandbox.build, "destroyed")
        await db(sandbox.delete)
        return gone
    return await carried_out(await db(_request, request.auth, id, "delete"))


@router.post(f"{SANDBOX}/start")
@router.post(f"{SANDBOX}/recover")
async def start_sandbox(request: ApiRequest, id: Text) -> Json:
    return await carried_out(await db(_request, request.auth, id, "start"))


@router.post(f"{SANDBOX}/stop")
async def stop_sandbox(request: ApiRequest, id: Text) -> Json:
    return await carried_out(await db(_request, request.auth, id, "stop"))


@router.post(f"{SANDBOX}/pause")
async def pause_sandbox(request: ApiRequest, id: Text) -> Json:
    return await carried_out(await db(_request, request.auth, id, "suspend"))


@router.post(f"{SANDBOX}/archive")
async def archive_sandbox(request: ApiRequest, id: Text) -> Json:
    """Start archiving, and answer at once: it can take long, and the SDK does not wait for it."""
    return await db(lambda: representations.shown(_request(request.auth, id, "archive")))


@router.post(f"{SANDBOX}/fork")
async def fork_sandbox(request: ApiRequest, id: Text, wanted: Named) -> Json:
    def fork() -> list[Workspace]:
        parent = sandboxes.workspace(request.auth, id, "write")
        return forks.fork(request.auth, parent, ForkIn(name=wanted.name))

    [child] = await forks.running(request.auth, await db(fork))
    return await db(representations.shown, child)


@router.post(f"{SANDBOX}/snapshot")
async def snapshot_sandbox(request: ApiRequest, id: Text, wanted: Named) -> Json:
    workspace = await db(sandboxes.workspace, request.auth, id, "write")
    await taking.taken(await db(taking.take, request.auth, workspace, SnapshotIn(name=wanted.name)))
    return await get_sandbox(request, id)


@router.get(f"{SANDBOX}/build-logs-url")
async def get_build_log_url(request: ApiRequest, id: Text) -> Json:
    await db(_require_own, request.auth, id)
    return {"url": wire.url(f"sandbox/{id}/build-logs")}


@router.get(f"{SANDBOX}/build-logs")
async def read_build_log(request: ApiRequest, id: Text) -> HttpResponseBase:
    request.auth.require("read")
    sandbox = await db(sandboxes.by_id, request.auth, id)
    if not (sandbox and sandbox.build):
        raise NotFound("No image was built for this sandbox.")
    return log_of(sandbox.build)


@router.get(f"{SANDBOX}/toolbox-proxy-url")
async def get_toolbox_url(request: ApiRequest, id: Text) -> Json:
    await db(_require_own, request.auth, id)
    return {"url": wire.url("toolbox")}


def _require_own(caller: Caller, reference: str) -> None:
    if not sandboxes.waiting_for_image(caller, reference):
        sandboxes.workspace(caller, reference)
