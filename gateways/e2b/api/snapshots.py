"""Snapshots and forks."""

import asyncio
from typing import Annotated

from django.db import transaction
from django.http import JsonResponse
from ninja import Router
from pydantic import Field

from accounts.callers import ApiRequest, Caller
from common.api import Paging, page
from common.db import db
from gateways.conventions import Body, Json
from gateways.e2b import sandboxes, templates
from gateways.e2b.api import payloads
from gateways.e2b.models import Sandbox
from workspaces.models import Snapshot
from workspaces.snapshots import forks, taking
from workspaces.snapshots.schemas import ForkIn, SnapshotIn

router = Router()


class NewSnapshot(payloads.Memory):
    name: str | None = None


class Fork(payloads.Timeout):
    count: int = 1


class Filters(Body):
    sandbox_id: Annotated[str | None, Field(alias="sandboxID")] = None
    name: str | None = None
    limit: int = 100
    next_token: str | None = None


def _shown(snapshot: Snapshot) -> Json:
    return {"snapshotID": snapshot.id, "names": [snapshot.name]}


@router.post("/sandboxes/{id}/snapshots")
async def take(request: ApiRequest, id: str, wanted: NewSnapshot | None = None) -> JsonResponse:
    wanted = wanted or NewSnapshot()
    sandbox = await db(sandboxes.find, request.auth, id, "write")
    asked = await db(
        taking.take, request.auth, sandbox.workspace, SnapshotIn(name=wanted.name, memory=wanted.memory is not False)
    )
    return JsonResponse(_shown(await taking.taken(asked)), status=201)


@router.get("/snapshots")
def list_snapshots(request: ApiRequest) -> JsonResponse:
    wanted = Filters.model_validate(request.GET.dict())
    rows = templates.snapshots(request.auth, wanted.name)
    if wanted.sandbox_id:
        rows = rows.filter(workspace=sandboxes.uuid_of(wanted.sandbox_id))
    found = page(rows, Paging(limit=wanted.limit, cursor=wanted.next_token))
    return payloads.listing([_shown(row) for row in found["items"]], found["next_cursor"])


@router.post("/sandboxes/{id}/fork")
async def fork(request: ApiRequest, id: str, wanted: Fork | None = None) -> JsonResponse:
    """Fork a sandbox. All of the children are made, or none."""
    caller, wanted = request.auth, wanted or Fork()
    children = await db(_fork, caller, id, wanted)
    await forks.running(caller, [child.workspace for child in children])
    await asyncio.gather(*(db(sandboxes.set_timeout, caller, child, wanted.timeout) for child in children))
    shown = [{"sandbox": await db(payloads.connection, caller, child)} for child in children]
    return JsonResponse(shown, safe=False, status=201)


@transaction.atomic
def _fork(caller: Caller, id: str, wanted: Fork) -> list[Sandbox]:
    parent = sandboxes.find(caller, id, "write")
    source = parent.workspace
    timers = sandboxes.timers_for(wanted.timeout, None)
    timers |= {name: getattr(source, name) for name in ("on_expiry", "delete_after_suspend_s", "delete_after_stop_s")}
    kept = {name: getattr(parent, name) for name in ("template", "auto_resume", "internet", "network")}
    children = forks.fork(caller, source, ForkIn(count=wanted.count, **timers))
    return [Sandbox.objects.create(workspace=child, **kept) for child in children]
