"""Workspaces and their lifecycle."""

import asyncio
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from ninja import Field, Header, Query, Router, Schema, Status

from accounts.callers import ApiRequest, Caller
from common.api import Page, Paging, Text, page
from common.db import db
from common.errors import Invalid
from machines.runtimes.table import DEFAULT_ISOLATIONS
from workspaces import access, representations
from workspaces.agent import keep_awake, metrics
from workspaces.hosts import capacity, offers
from workspaces.lifecycle import creation, requests, updates, waiting
from workspaces.lifecycle.states import State
from workspaces.models import Workspace
from workspaces.representations import WorkspaceOut
from workspaces.schemas import RuntimeName, WorkspaceIn, WorkspacePatch
from workspaces.snapshots import taking

router = Router(tags=["workspaces"])

MAX_DELETED_AT_ONCE = 10_000


class Filters(Schema):
    label: list[Text] = Field([], max_length=64, description="`key=value`, or `key`; all must match")
    state: list[State] = Field([], max_length=20, description="Any may match")
    runtime: RuntimeName | None = None
    name: Text | None = Field(None, max_length=63, description="A part of the name")

    def of(self, caller: Caller) -> QuerySet[Workspace]:
        conditions = {"state__in": self.state, "runtime": self.runtime, "name__icontains": self.name}
        rows = access.labelled(access.workspaces(caller), self.label)
        return rows.filter(**{name: value for name, value in conditions.items() if value})


class Deleted(Schema):
    deleted: list[UUID]


class RuntimeOut(Schema):
    runtime: str
    isolation: str
    default: bool
    available: bool
    detail: str
    capabilities: dict[str, bool | str]


class Metrics(Schema):
    current: metrics.Sample | None = Field(description="Null unless it is running")
    items: list[metrics.Sample] = Field(description="The last hour that it ran, oldest first")


async def reply(asked: Workspace, wait: bool) -> WorkspaceOut:
    return await db(representations.workspace, await waiting.carried_out(asked) if wait else asked)


@router.post("/workspaces", response={201: WorkspaceOut})
async def create_workspace(
    request: ApiRequest,
    body: WorkspaceIn | None = None,
    wait: bool = True,
    queue_s: capacity.QueueSeconds = 0,
    key: str = Header("", alias="Idempotency-Key", max_length=255, pattern="^[ -~]*$"),
) -> Status[WorkspaceOut]:
    """Create a workspace. Once this has answered, the first command works."""
    asked = await capacity.queued(queue_s, creation.create, request.auth, body or WorkspaceIn(), key)
    return Status(201, await reply(asked, wait))


@router.get("/workspaces", response=Page[WorkspaceOut])
async def list_workspaces(request: ApiRequest, filters: Query[Filters], paging: Query[Paging]) -> dict[str, Any]:
    def read() -> dict[str, Any]:
        found = page(filters.of(request.auth), paging)
        return found | {"items": representations.workspaces(found["items"])}

    return await db(read)


@router.delete("/workspaces", response=Deleted)
async def delete_by_label(
    request: ApiRequest, filters: Query[Filters], snapshots: bool = False, wait: bool = True
) -> dict[str, Any]:
    """Delete every workspace that matches. At least one `label` is needed. `snapshots` deletes those with it too."""
    request.auth.require("write")
    if not filters.label:
        raise Invalid("label: give at least one, as label=key=value, to say which workspaces to delete.")
    matching = await db(lambda: list(filters.of(request.auth)[:MAX_DELETED_AT_ONCE]))
    asked = [await db(requests.request, request.auth, workspace, "delete") for workspace in matching]
    if snapshots:
        await taking.delete_all(request.auth, filters.label, MAX_DELETED_AT_ONCE)
    if wait:
        await asyncio.gather(*map(waiting.settled, asked))
    return {"deleted": [workspace.id for workspace in asked]}


@router.get("/workspaces/{id}", response=WorkspaceOut)
async def get_workspace(request: ApiRequest, id: Text) -> WorkspaceOut:
    """Get a workspace, which does not keep it awake. Here and everywhere, `id` may also be the workspace's name."""
    workspace = await db(access.workspace, request.auth, id)
    shown = await db(representations.workspace, workspace)
    shown.awake_because = await keep_awake.awake_because(workspace)
    return shown


@router.patch("/workspaces/{id}", response=WorkspaceOut)
async def change_workspace(request: ApiRequest, id: Text, body: WorkspacePatch, wait: bool = True) -> WorkspaceOut:
    asked = await db(lambda: updates.update(request.auth, access.workspace(request.auth, id, "write"), body))
    return await reply(asked, wait)


@router.delete("/workspaces/{id}", response={204: None})
async def delete_workspace(request: ApiRequest, id: Text, wait: bool = True) -> Status[None]:
    """Delete a workspace at once, from any state, with its root disk and memory.

    Its volumes are detached and kept, except for the copies that are marked `deletes_volume`.
    """
    asked = await _ask(request.auth, id, "delete")
    if wait:
        await waiting.settled(asked)
    return Status(204, None)


@router.post("/workspaces/{id}/suspend", response=WorkspaceOut)
async def suspend(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    """Suspend a workspace: stop paying for its CPU, and keep its processes, for `delete_after_suspend_s` if set."""
    return await reply(await _ask(request.auth, id, "suspend"), wait)


@router.post("/workspaces/{id}/resume", response=WorkspaceOut)
async def resume(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    return await reply(await _ask(request.auth, id, "resume"), wait)


@router.post("/workspaces/{id}/stop", response=WorkspaceOut)
async def stop(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    """Stop a workspace: end its processes, and keep its disks, for `delete_after_stop_s` if that is set."""
    return await reply(await _ask(request.auth, id, "stop"), wait)


@router.post("/workspaces/{id}/start", response=WorkspaceOut)
async def start(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    return await reply(await _ask(request.auth, id, "start"), wait)


@router.post("/workspaces/{id}/archive", response=WorkspaceOut)
async def archive(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    """Move a workspace's root disk and saved memory to the archive store. Any use brings them back."""
    return await reply(await _ask(request.auth, id, "archive"), wait)


@router.get("/workspaces/{id}/metrics", response=Metrics)
async def get_metrics(request: ApiRequest, id: Text) -> dict[str, Any]:
    workspace = await db(access.workspace, request.auth, id)
    samples = await metrics.recent(workspace)
    return {"current": samples[-1] if samples and workspace.state == State.RUNNING else None, "items": samples}


@router.get("/runtimes", response=Page[RuntimeOut])
async def list_runtimes(request: ApiRequest) -> dict[str, Any]:
    """List the runtimes, with the isolation that each really has here, and whether you may use it."""
    offered = await db(offers.offers, request.auth)
    return {
        "items": [
            {
                "runtime": offer.runtime,
                "isolation": offer.isolation,
                "default": offer is offered[0] and not offer.refusal and offer.isolation in DEFAULT_ISOLATIONS,
                "available": not offer.refusal,
                "detail": offer.refusal or offer.detail,
                "capabilities": offer.host.runtimes[offer.runtime]["capabilities"],
            }
            for offer in offered
        ]
    }


async def _ask(caller: Caller, reference: str, action: requests.Action) -> Workspace:
    return await db(lambda: requests.request(caller, access.workspace(caller, reference, "write"), action))
