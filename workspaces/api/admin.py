"""Hosts, and every team's workspaces and volumes. Every route needs the scope `admin`."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from accounts.callers import ApiRequest
from billing.api.admin import every
from common.api import Page, Paging, page
from common.db import db
from common.lookup import found
from workspaces.hosts import overview
from workspaces.lifecycle import requests, waiting
from workspaces.lifecycle.states import State
from workspaces.models import Volume, Workspace
from workspaces.models.workspaces import PRESENT

router = Router(tags=["admin"])


class HostRuntime(Schema):
    name: str
    isolation: str
    available: bool
    forbidden: bool
    detail: str


class HostLoad(Schema):
    id: UUID
    name: str
    online: bool
    last_seen_at: datetime
    awake: int
    cpu: int
    cpu_held: int = Field(description="The vCPUs of awake workspaces, busy or not")
    memory_mib: int
    memory_held_mib: int
    free_bytes: int
    runtimes: list[HostRuntime]


class Revenue(Schema):
    this_month: Decimal = Field(description="Metered so far, before credits")
    last_month: Decimal = Field(description="Invoiced")
    unpaid: Decimal


class Overview(Schema):
    hosts: list[HostLoad]
    workspaces: dict[str, int] = Field(description="How many are in each state")
    revenue: Revenue


class TeamResource(Schema):
    id: UUID
    name: str
    team_id: UUID
    user_id: UUID | None
    host_id: UUID
    labels: dict[str, str]
    state: str
    reason: str
    created_at: datetime


class AdminWorkspaceOut(TeamResource):
    """A workspace as an admin sees it: without `env`, which is private to its team."""

    runtime: str
    isolation: str
    cpu: int
    memory_mib: int
    disk_gib: int


class AdminVolumeOut(TeamResource):
    size_gib: int


@router.get("/admin/overview", response=Overview)
def get_overview(request: ApiRequest) -> dict[str, Any]:
    request.auth.require("admin")
    return overview.summary()


@router.get("/admin/workspaces", response=Page[AdminWorkspaceOut])
def list_all_workspaces(
    request: ApiRequest, paging: Query[Paging], team: UUID | None = None, state: State | None = None
) -> dict[str, Any]:
    return page(every(request, Workspace, team=team, state=state).filter(PRESENT), paging)


@router.get("/admin/volumes", response=Page[AdminVolumeOut])
def list_all_volumes(request: ApiRequest, paging: Query[Paging], team: UUID | None = None) -> dict[str, Any]:
    return page(every(request, Volume, team=team).filter(PRESENT), paging)


@router.post("/admin/workspaces/{workspace_id}/{action}", response=AdminWorkspaceOut)
async def force_workspace(
    request: ApiRequest, workspace_id: UUID, action: Literal["suspend", "stop"], wait: bool = True
) -> Workspace:
    """Suspend or stop any team's workspace.

    The team can wake or start it again. To prevent that, lower the team's limits first.
    """
    return await _force(request, workspace_id, action, wait)


@router.delete("/admin/workspaces/{workspace_id}", response={204: None})
async def force_delete_workspace(request: ApiRequest, workspace_id: UUID, wait: bool = True) -> Status[None]:
    """Delete any team's workspace. Its volumes stay."""
    await _force(request, workspace_id, "delete", wait)
    return Status(204, None)


async def _force(request: ApiRequest, workspace_id: UUID, action: requests.Action, wait: bool) -> Workspace:
    workspace = await db(found, every(request, Workspace).filter(PRESENT), "workspace", pk=workspace_id)
    asked = await db(requests.force, request.auth, workspace, action)
    return await waiting.carried_out(asked) if wait else asked
