"""The form for a new workspace."""

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from pydantic import BaseModel

from accounts.callers import Caller
from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import parse, refusals_shown_in, status_of, submitted
from billing import rates
from common.errors import Invalid
from workspaces import access
from workspaces.lifecycle import creation
from workspaces.models import Workspace
from workspaces.pages import setup_form
from workspaces.pages.forms import NEW_VOLUME, CreateForm
from workspaces.schemas import Cpu, DiskGib, MemoryMib, VolumeIn, VolumeMountIn
from workspaces.volumes import volumes


class Size(BaseModel):
    cpu: Cpu
    memory_mib: MemoryMib
    disk_gib: DiskGib
    size_gib: DiskGib | None = None


@team_page
def new(request: PageRequest) -> HttpResponse:
    request.caller.require("write")
    form = CreateForm(submitted(request), request.caller)
    form.initial["image"] = request.GET.get("image", form.fields["image"].initial)
    if form.is_valid():
        with refusals_shown_in(form):
            return redirect("workspaces:detail", _create(request.caller, form).id)
    return render(request, "workspaces/new.html", {"form": form}, status=status_of(form))


@transaction.atomic
def _create(caller: Caller, form: CreateForm) -> Workspace:
    """Create the workspace and any new volume in one transaction, so that a refusal leaves no volume behind."""
    wanted, values = form.wanted(), form.cleaned_data
    if reference := values["volume"]:
        if reference == NEW_VOLUME:
            name = f"{wanted.name[:58]}-data" if wanted.name else None
            taken = name and access.volumes(caller).filter(name__iexact=name).exists()
            asked = parse(VolumeIn, name=None if taken else name, size_gib=values["size_gib"])
            reference = str(volumes.create(caller, asked).id)
        wanted.volumes = [parse(VolumeMountIn, volume=reference, path=values["path"])]
    setup_form.remember(caller, values)
    return creation.create(caller, wanted)


@team_page
def price(request: PageRequest) -> HttpResponse:
    asked = request.GET.dict()
    if asked.get("volume") != NEW_VOLUME:
        asked.pop("size_gib", None)
    try:
        size = parse(Size, **{name: asked.get(name) for name in Size.model_fields})
    except Invalid:  # a number is half typed
        return render(request, "workspaces/_price.html")
    disk_gib = size.disk_gib + (size.size_gib or 0)
    context = {
        "running": rates.hourly_price(size.cpu, size.memory_mib, disk_gib),
        "stored": rates.hourly_price(0, 0, disk_gib) * rates.MONTH_S / rates.HOUR_S,
    }
    return render(request, "workspaces/_price.html", context)
