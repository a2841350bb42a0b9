"""The timeline of a workspace's or a volume's snapshots, forks, and the page of all of a team's snapshots."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, is_htmx, team_page
from accounts.pages.forms import changed, go_to, parse, refusals_shown_in
from accounts.scopes import Scope
from common.api import Paging, page
from workspaces import access
from workspaces.lifecycle import creation
from workspaces.models import Volume, Workspace
from workspaces.schemas import VolumeIn, VolumePatch, WorkspaceIn
from workspaces.snapshots import forks, records, restoring, taking
from workspaces.snapshots.schemas import MAX_CHILDREN, ForkIn, RestoreIn, SnapshotIn, VolumeRestoreIn
from workspaces.volumes import volumes

PAGE_SIZE = 50

_PERIODS = {0: "Never", 3600: "Every hour", 86400: "Every day", 7 * 86400: "Every week"}


class TakeForm(forms.Form):
    name = forms.CharField(label="Snapshot name", required=False, max_length=63, help_text="Optional.")


class ForkForm(forms.Form):
    count = forms.IntegerField(label="Children", initial=1, min_value=1, max_value=MAX_CHILDREN)


class ScheduleForm(forms.Form):
    every_s = forms.IntegerField(label="Take one")
    keep = forms.IntegerField(label="Keep the latest", initial=7)

    def __init__(self, data: Any, volume: Volume) -> None:
        super().__init__(data, initial=volume.snapshot_schedule)
        every_s = self.initial.get("every_s", 0)
        periods = {every_s: f"Every {every_s} s"} | _PERIODS
        self.fields["every_s"].widget = forms.Select(choices=sorted(periods.items()))


def _source(request: PageRequest, scope: Scope, ids: dict[str, UUID]) -> Workspace | Volume:
    if "workspace_id" in ids:
        return access.workspace(request.caller, ids["workspace_id"], scope)
    return access.volume(request.caller, ids["volume_id"], scope)


@team_page
def index(request: PageRequest) -> HttpResponse:
    rows = records.visible(request.caller).select_related("workspace", "volume")
    context = {"page": page(rows, parse(Paging, limit=PAGE_SIZE, cursor=request.GET.get("cursor")))}
    return render(request, "snapshots/_list.html" if is_htmx(request) else "snapshots/list.html", context)


@team_page
def timeline(request: PageRequest, **ids: UUID) -> HttpResponse:
    source = _source(request, "read", ids)
    found = page(records.visible(request.caller).filter(**{source.kind: source}), parse(Paging, limit=PAGE_SIZE))
    entries, parent = found["items"], None
    if isinstance(source, Workspace):
        entries += access.workspaces(request.caller).filter(parent=source).order_by("-created_at")[:PAGE_SIZE]
        entries += source.events.filter(kind="restore").order_by("-id")[:PAGE_SIZE]
        parent = source.parent_id and access.workspaces(request.caller).filter(pk=source.parent_id).first()
    entries.sort(key=lambda entry: entry.created_at, reverse=True)
    context = {"source": source, "entries": entries, "parent": parent, "has_more": bool(found["next_cursor"])}
    return render(request, "snapshots/_timeline.html", context)


@team_page
def actions(request: PageRequest, **ids: UUID) -> HttpResponse:
    """Show and handle the forms beside a timeline. The button that was pressed says which of them is sent."""
    caller, source, pressed = request.caller, _source(request, "write", ids), request.POST.get("action")
    take, other = TakeForm(request.POST if pressed == "take" else None), request.POST if pressed == "other" else None
    second = ScheduleForm(other, source) if isinstance(source, Volume) else ForkForm(other)
    if take.is_valid():
        with refusals_shown_in(take):
            wanted = parse(SnapshotIn, name=take.cleaned_data["name"] or None)
            if isinstance(source, Volume):
                taking.take_of_volume(caller, source, wanted)
            else:
                taking.take(caller, source, wanted)
            take = TakeForm()
    if second.is_valid():
        with refusals_shown_in(second):
            if isinstance(source, Volume):
                schedule = second.cleaned_data if second.cleaned_data["every_s"] else None
                volumes.update(caller, source, parse(VolumePatch, snapshot_schedule=schedule))
            else:
                forks.fork(caller, source, parse(ForkIn, **second.cleaned_data))
    response = render(request, "snapshots/_actions.html", {"source": source, "take": take, "second": second})
    return changed(response) if pressed else response


@require_POST
@team_page
def restore(request: PageRequest, snapshot_id: UUID) -> HttpResponse:
    caller = request.caller
    snapshot = records.find(caller, snapshot_id, "write")
    if snapshot.workspace_id:
        workspace = access.workspace(caller, snapshot.workspace_id, "write")
        restoring.restore(caller, workspace, parse(RestoreIn, snapshot=str(snapshot.id)))
    else:
        volume = access.volume(caller, str(snapshot.volume_id), "write")
        restoring.restore_volume(caller, volume, VolumeRestoreIn(snapshot=str(snapshot.id)))
    return changed(HttpResponse(status=204))


@require_POST
@team_page
def use(request: PageRequest, snapshot_id: UUID) -> HttpResponse:
    snapshot = records.find(request.caller, snapshot_id, "write")
    if snapshot.workspace_id:
        workspace = creation.create(request.caller, parse(WorkspaceIn, snapshot=str(snapshot.id)))
        return go_to(request, "workspaces:detail", workspace.id)
    volume = volumes.create(request.caller, parse(VolumeIn, snapshot=str(snapshot.id)))
    messages.success(request, f"{volume.name} is a copy of {snapshot.name}.")
    return go_to(request, "workspaces:volume", volume.id)


@require_POST
@team_page
def delete(request: PageRequest, snapshot_id: UUID) -> HttpResponse:
    taking.delete(request.caller, records.find(request.caller, snapshot_id, "write"))
    return changed(HttpResponse(status=204))
