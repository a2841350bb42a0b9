"""The previews panel of a workspace's page, and the way from the dashboard's sign-in to a preview."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_POST

from accounts import callers
from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import parse
from common.db import db
from common.errors import NotFound, Unavailable
from previews import passes, ports
from previews.origins import Address
from previews.schemas import PreviewIn
from workspaces import access
from workspaces.agent import guests, services
from workspaces.agent.fields import Name
from workspaces.models import Workspace

_SHOWN_LINKS = 50


class _ServiceForm(services.ServiceIn):
    name: Name


@require_GET
@team_page
def open_preview(request: PageRequest, workspace_id: UUID, port: int) -> HttpResponse:
    team_id = Workspace.objects.filter(pk=workspace_id).values_list("team", flat=True).first()
    caller = callers.from_session(request.user, request.session, team_id)
    if caller.team.id != team_id:
        raise NotFound("None of your teams has this preview. Ask its owner for a signed link.")
    workspace = access.workspace(caller, workspace_id, "use")
    ticket = passes.ticket(caller, workspace, parse(PreviewIn, port=port).port)
    path = "/" + request.GET.get("path", "").removeprefix("/").partition("#")[0]
    query = f"{'&' if '?' in path else '?'}{passes.TOKEN_PARAMETER}={ticket}"
    return HttpResponseRedirect(Address(workspace_id, port).origin + path + query)


@team_page
async def overview(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = await db(access.workspace, request.caller, workspace_id)
    context: dict[str, Any] = {"workspace": workspace, "may_use": "use" in request.caller.scopes}
    try:
        context["ports"] = await ports.listening(workspace)
        context["services"] = await services.of(workspace) if context["may_use"] else []
    except Unavailable as error:
        context["trouble"] = error.message
    return await db(_render_overview, request, context)


def _render_overview(request: PageRequest, context: dict[str, Any]) -> HttpResponse:
    links = passes.links(context["workspace"]).order_by("-created_at")[:_SHOWN_LINKS] if context["may_use"] else []
    return render(request, "previews/_overview.html", context | {"links": [(x, passes.url_of(x)) for x in links]})


def _changed() -> HttpResponse:
    return HttpResponse(status=204, headers={"HX-Trigger": "previews-changed"})


@require_POST
@team_page
def share(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    wanted = parse(PreviewIn, **{name: request.POST[name] for name in PreviewIn.model_fields if name in request.POST})
    passes.share(request.caller, access.workspace(request.caller, workspace_id, "use"), wanted)
    return _changed()


@require_POST
@team_page
def revoke(request: PageRequest, workspace_id: UUID, link_id: UUID) -> HttpResponse:
    passes.revoke(request.caller, access.workspace(request.caller, workspace_id, "use"), link_id)
    return _changed()


@require_POST
@team_page
async def add_service(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = await db(access.workspace, request.caller, workspace_id, "write")
    form = parse(_ServiceForm, name=request.POST.get("name", "").strip(), command=request.POST.get("command", ""))
    await services.put(request.caller, workspace, form.name, services.ServiceIn(command=form.command))
    return _changed()


@require_POST
@team_page
async def remove_service(request: PageRequest, workspace_id: UUID, name: str) -> HttpResponse:
    await services.remove(request.caller, await db(access.workspace, request.caller, workspace_id, "write"), name)
    return _changed()


@require_POST
@team_page
async def restart_service(request: PageRequest, workspace_id: UUID, name: str) -> HttpResponse:
    await services.restart(await guests.reach(request.caller, workspace_id), name)
    return _changed()


@require_GET
@team_page
async def service_log(request: PageRequest, workspace_id: UUID, name: str) -> HttpResponse:
    page = await services.log(await guests.reach(request.caller, workspace_id), name, services.LogIn())
    return await db(render, request, "previews/_log.html", {"name": name, "text": page.data.decode(errors="replace")})
