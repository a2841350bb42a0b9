"""One workspace's page: its frame, its buttons and its settings."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from accounts import callers, csp
from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import changed, go_to, refusals_shown_in, submitted
from common.errors import Conflict
from workspaces import access
from workspaces.lifecycle import deletion, requests, updates
from workspaces.models import Workspace
from workspaces.pages.forms import SettingsForm
from workspaces.pages.tabs import TABS


@team_page
def show(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    _follow_to_its_team(request, workspace_id)
    workspace = access.workspace(request.caller, workspace_id)
    context = {
        "workspace": workspace,
        "copies": workspace.attachments.filter(deletes_volume=True).values_list("volume__name", flat=True),
        "tabs": [tab for tab in TABS if tab.scope in request.caller.scopes],
    }
    response = render(request, "workspaces/detail.html", context)
    response[csp.HEADER] = csp.POLICY_WITH_INLINE_STYLES
    return response


def _follow_to_its_team(request: PageRequest, workspace_id: UUID) -> None:
    """Switch to the workspace's team, so that a colleague's link works whichever of the user's teams is showing."""
    caller = callers.from_session(request.user, request.session, access.team_of(workspace_id))
    if caller.team != request.caller.team:
        request.session[callers.SESSION_TEAM] = str(caller.team.id)
        request.caller = caller


@team_page
def head(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    return render(request, "workspaces/_head.html", {"workspace": access.workspace(request.caller, workspace_id)})


@require_POST
@team_page
def act(request: PageRequest, workspace_id: UUID, action: requests.Action) -> HttpResponse:
    workspace = requests.request(request.caller, access.workspace(request.caller, workspace_id, "write"), action)
    if action != "delete":
        return changed(HttpResponse(status=204))
    messages.success(request, f"{workspace.name} is deleted.")
    return go_to(request, "workspaces:list")


@require_POST
@team_page
def schedule_delete(request: PageRequest, workspace_id: UUID, undo: bool = False) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write")
    (deletion.undo if undo else deletion.schedule)(request.caller, workspace)
    return changed(HttpResponse(status=204))


@team_page
def settings(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write")
    form = SettingsForm(submitted(request), workspace)
    if form.is_valid():
        with refusals_shown_in(form):
            try:
                workspace = updates.update(request.caller, workspace, form.wanted())
            except Conflict as error:
                if error.code != "restart_required":
                    raise
                return _settings(request, workspace, form, needs_restart=True)
            return changed(_settings(request, workspace, SettingsForm(None, workspace), saved=True))
    return _settings(request, workspace, form)


def _settings(request: PageRequest, workspace: Workspace, form: SettingsForm, **flags: bool) -> HttpResponse:
    return render(request, "workspaces/_settings.html", {"workspace": workspace, "form": form, **flags})
