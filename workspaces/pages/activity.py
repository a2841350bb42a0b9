"""What has been going on in a workspace: the commands that programs ran, and its set-up."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import changed, parse
from common.api import Paging, Text, page
from common.db import db
from workspaces import access
from workspaces.agent.commands import history
from workspaces.agent.setup import setups
from workspaces.models import Workspace

_PAGE_LINES = 50


class Search(Paging):
    text: Text = ""
    failed: bool = False


@team_page
async def commands(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = await db(access.workspace, request.caller, workspace_id, "use")
    await history.catch_up(workspace)
    return await db(_commands, request, workspace)


def _commands(request: PageRequest, workspace: Workspace) -> HttpResponse:
    search = parse(Search, **request.GET.dict() | {"limit": _PAGE_LINES})
    records = workspace.commands.filter(command__icontains=search.text.strip())
    if search.failed:
        records = records.exclude(reason="").exclude(exit_code=0)
    return render(request, "activity/_commands.html", {"page": page(records, search), "search": search})


@require_POST
@team_page
def retry_setup(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    setups.retry(request.caller, access.workspace(request.caller, workspace_id, "write"))
    return changed(HttpResponse(status=204))


@require_POST
@team_page
def dismiss_setup(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    setups.forget(request.caller, access.workspace(request.caller, workspace_id, "write"))
    return changed(HttpResponse(status=204))


app_name = "activity"
urlpatterns = [
    path("workspaces/<uuid:workspace_id>/activity/", commands, name="commands"),
    path("workspaces/<uuid:workspace_id>/setup/", retry_setup, name="retry_setup"),
    path("workspaces/<uuid:workspace_id>/setup/dismiss/", dismiss_setup, name="dismiss_setup"),
]
