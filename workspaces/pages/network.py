"""The network panel of a workspace's page."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import parse, refusals_shown_in, submitted
from networking import connections, policies
from networking.forms import NetworkForm
from networking.schemas import AllowIn
from workspaces import access, network
from workspaces.lifecycle import updates
from workspaces.models import Workspace
from workspaces.schemas import WorkspacePatch

_SHOWN_LINES = 100


@team_page
def settings(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write" if request.method == "POST" else "read")
    form = NetworkForm(submitted(request), request.caller, workspace.network)
    if form.is_valid():
        with refusals_shown_in(form):
            workspace = updates.update(request.caller, workspace, WorkspacePatch(network=form.wanted()))
            return _settings(request, workspace, notice="Saved.")
    return _settings(request, workspace, form)


@require_POST
@team_page
def allow(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write")
    rule = parse(AllowIn, host=request.POST.get("host", "")).host
    return _settings(request, network.allow(request.caller, workspace, rule), notice=f"{rule} is allowed.")


@team_page
def log(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id)
    rules = policies.for_job(workspace.team_id, workspace.network)
    lines = connections.of(workspace.id).order_by("-last_at")[:_SHOWN_LINES]
    context = {"workspace": workspace, "lines": [(line, line.is_kept_out_by(rules)) for line in lines]}
    return render(request, "networking/_connections.html", context)


def _settings(
    request: PageRequest, workspace: Workspace, form: NetworkForm | None = None, notice: str = ""
) -> HttpResponse:
    context = {
        "workspace": workspace,
        "network": network.describe(workspace),
        "form": form or NetworkForm(None, request.caller, workspace.network),
        "notice": notice,
    }
    response = render(request, "networking/_settings.html", context)
    if notice:
        response["HX-Trigger"] = "network-changed"
    return response


app_name = "network"
urlpatterns = [
    path("workspaces/<uuid:workspace_id>/network/settings/", settings, name="settings"),
    path("workspaces/<uuid:workspace_id>/network/allow/", allow, name="allow"),
    path("workspaces/<uuid:workspace_id>/network/log/", log, name="log"),
]
