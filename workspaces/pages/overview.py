"""The Overview tab. Looking at it neither wakes a workspace nor keeps it awake."""

from datetime import timedelta
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render

from accounts.pages.access import PageRequest, team_page
from billing import periods, rates, usage
from common.db import db
from workspaces import access
from workspaces.agent import keep_awake, metrics
from workspaces.lifecycle.states import State
from workspaces.models import Workspace

SHOWN_EVENTS = 50


@team_page
async def facts(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = await db(access.workspace, request.caller, workspace_id)
    return await db(_facts, request, workspace, await keep_awake.awake_because(workspace))


def _facts(request: PageRequest, workspace: Workspace, awake_because: list[str]) -> HttpResponse:
    since = workspace.created_at.replace(microsecond=0) - timedelta(seconds=1)
    context = {
        "workspace": workspace,
        "awake_because": awake_because,
        "total": usage.total(usage.Query(since, periods.now(), workspace.team_id, workspace.id)),
        "hourly": rates.hourly_price(workspace.cpu, workspace.memory_mib, workspace.disk_gib),
    }
    return render(request, "workspaces/_facts.html", context)


@team_page
def events(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    rows = access.workspace(request.caller, workspace_id).events.order_by("-id")[:SHOWN_EVENTS]
    return render(request, "workspaces/_events.html", {"events": rows})


@team_page
async def samples(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = await db(access.workspace, request.caller, workspace_id)
    items = [sample.model_dump() for sample in await metrics.recent(workspace)]
    return JsonResponse({"items": items, "running": workspace.state == State.RUNNING})
