"""The pages of volumes, and a workspace's Volumes tab."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, is_htmx, team_page
from accounts.pages.forms import changed, go_to, parse, refusals_shown_in, status_of, submitted
from common.api import Paging, page
from workspaces import access
from workspaces.lifecycle.states import OFF
from workspaces.pages.forms import AttachForm, VolumeForm
from workspaces.schemas import VolumeIn, VolumeMountIn, VolumePatch
from workspaces.volumes import attachments, volumes

PAGE_SIZE = 50


@team_page
def index(request: PageRequest) -> HttpResponse:
    form = VolumeForm(submitted(request))
    if form.is_valid():
        with refusals_shown_in(form):
            values = form.cleaned_data | {"name": form.cleaned_data["name"] or None}
            volumes.create(request.caller, parse(VolumeIn, **values))
            return redirect("workspaces:volumes")
    rows = access.volumes(request.caller).prefetch_related("attachments__workspace")
    context = {"form": form, "page": page(rows, parse(Paging, limit=PAGE_SIZE, cursor=request.GET.get("cursor")))}
    template = "volumes/_list.html" if is_htmx(request) else "volumes/list.html"
    return render(request, template, context, status=status_of(form))


@team_page
def show(request: PageRequest, volume_id: UUID) -> HttpResponse:
    volume = access.volume(request.caller, volume_id)
    form = VolumeForm(submitted(request), volume)
    if form.is_valid():
        with refusals_shown_in(form):
            values = {name: form.cleaned_data[name] for name in form.changed_data}
            volumes.update(request.caller, volume, parse(VolumePatch, **values, restart="restart" in request.POST))
            messages.success(request, "Saved.")
            return redirect("workspaces:volume", volume.id)
        volume.refresh_from_db()
    rows = volume.attachments.select_related("workspace__host")
    restarts = [
        row.workspace for row in rows if not (row.workspace.capabilities.live_volumes or row.workspace.wanted in OFF)
    ]
    context = {"volume": volume, "form": form, "attachments": rows, "restarts": restarts}
    template = "volumes/_state.html" if is_htmx(request) else "volumes/detail.html"
    return render(request, template, context, status=status_of(form))


@require_POST
@team_page
def delete(request: PageRequest, volume_id: UUID) -> HttpResponse:
    volume = volumes.delete(request.caller, access.volume(request.caller, volume_id, "write"))
    messages.success(request, f"{volume.name} is deleted.")
    return go_to(request, "workspaces:volumes")


@team_page
def attached(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id)
    context = {"workspace": workspace, "attachments": workspace.attachments.select_related("volume")}
    return render(request, "volumes/_attached.html", context)


@team_page
def attach(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    """Attach a volume, restarting the workspace if need be. The page has asked first, as it has for `detach`."""
    caller = request.caller
    workspace = access.workspace(caller, workspace_id, "write")
    form = AttachForm(submitted(request), caller, workspace)
    if form.is_valid():
        with refusals_shown_in(form):
            mount = parse(VolumeMountIn, **form.cleaned_data)
            attachments.attach(caller, workspace, access.volume(caller, mount.volume, "write"), mount, restart=True)
            context = {"workspace": workspace, "form": AttachForm(None, caller, workspace)}
            return changed(render(request, "volumes/_attach.html", context))
    return render(request, "volumes/_attach.html", {"workspace": workspace, "form": form})


@require_POST
@team_page
def detach(request: PageRequest, workspace_id: UUID, volume_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write")
    attachments.detach(request.caller, workspace, access.volume(request.caller, volume_id, "write"), restart=True)
    return changed(HttpResponse(status=204))
