"""What the console asks for besides its sockets, and the page that a share link opens."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts import csp
from accounts.pages.access import PageRequest, refusal, team_page
from accounts.pages.forms import parse
from common.db import db
from common.errors import RoostError
from terminals import shares, shells
from workspaces import access
from workspaces.models import Workspace


@team_page
async def names(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    terminals = await shells.running_in(request.caller, workspace_id)
    return JsonResponse({"names": [terminal.name for terminal in terminals]})


@require_POST
@team_page
async def close(request: PageRequest, workspace_id: UUID, name: str) -> HttpResponse:
    await shells.close(request.caller, workspace_id, name)
    return HttpResponse(status=204)


@never_cache
@team_page
async def links(request: PageRequest, workspace_id: UUID, name: str) -> HttpResponse:
    workspace, url = await db(access.workspace, request.caller, workspace_id, "use"), None
    if request.method == "POST":
        wanted = parse(shares.ShareIn, **request.POST.dict() | {"terminal": name})
        _, url = await shares.create(request.caller, workspace, wanted)
    return await db(_dialog, request, workspace, name, url)


@require_POST
@team_page
def revoke(request: PageRequest, workspace_id: UUID, name: str, share_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "use")
    shares.revoke(request.caller, workspace, share_id)
    return _dialog(request, workspace, name)


def _dialog(request: PageRequest, workspace: Workspace, name: str, url: str | None = None) -> HttpResponse:
    context = {"workspace": workspace, "name": name, "url": url, "shares": shares.of(request.caller, workspace)}
    return render(request, "terminals/_shares.html", context)


@never_cache
def shared(request: HttpRequest, token: str) -> HttpResponse:
    try:
        share = shares.find(token)
    except RoostError as error:
        return refusal(request, error)
    response = render(request, "terminals/shared.html", {"share": share, "token": token})
    response[csp.HEADER] = csp.POLICY_WITH_INLINE_STYLES
    return response
