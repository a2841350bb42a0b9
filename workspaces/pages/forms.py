"""The forms for workspaces and volumes. The limits are those of `workspaces.schemas`."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from accounts.callers import Caller
from accounts.pages.forms import parse
from machines.runtimes.table import DEFAULT_ISOLATIONS
from networking.forms import MODES
from workspaces import access
from workspaces.hosts import offers
from workspaces.models import Host, Volume, Workspace
from workspaces.pages import fields, setup_form
from workspaces.schemas import MountIn, VolumeIn, WorkspaceIn, WorkspacePatch

NEW_VOLUME = "new"
_DEFAULTS = WorkspaceIn()


def _name(required: bool) -> forms.CharField:
    hint = {} if required else {"placeholder": "Made up if left empty"}
    return forms.CharField(max_length=63, required=required, widget=forms.TextInput({"autocomplete": "off", **hint}))


def _sizing(host: Host, current: Workspace | WorkspaceIn) -> dict[str, forms.Field]:
    """Build the size fields. They offer the usual values that the host can hold, and the workspace's present ones."""
    cpus = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= host.cpu]
    memories = [2**power for power in range(8, 19) if 2**power <= host.memory_mib]
    timeouts = [*fields.IDLE_TIMEOUTS_S, current.idle_timeout_s]
    return {
        "cpu": fields.numbers("CPU", sorted([*cpus, current.cpu]), "{} vCPU".format, initial=current.cpu),
        "memory_mib": fields.numbers(
            "Memory", sorted([*memories, current.memory_mib]), fields.mebibytes, initial=current.memory_mib
        ),
        "disk_gib": forms.IntegerField(label="Disk (GiB)", initial=current.disk_gib or offers.DEFAULT_DISK_GIB),
        "idle_timeout_s": fields.numbers(
            f"{current.on_idle.capitalize()} when idle", timeouts, fields.idle_timeout, initial=current.idle_timeout_s
        ),
    }


def _choices(volumes: QuerySet[Volume]) -> list[tuple[str, str]]:
    """List, as choices, the volumes that no workspace writes to."""
    free = volumes.filter(state=Volume.State.READY).exclude(attachments__read_only=False).order_by("name")
    return [(str(volume.id), f"{volume.name} ({volume.size_gib} GiB)") for volume in free]


class CreateForm(forms.Form):
    name = _name(required=False)
    runtime = forms.CharField(required=False)
    volume = forms.CharField(required=False)
    size_gib = forms.IntegerField(label="Size (GiB)", initial=VolumeIn().size_gib, required=False)
    path = forms.CharField(label="Mount at", initial=MountIn().path, required=False)
    network = forms.ChoiceField(choices=[("", "The team's default"), *MODES], required=False)
    env = fields.Environment()
    labels = fields.Labels()

    def __init__(self, data: Any, caller: Caller) -> None:
        super().__init__(data)
        self.offers = offers.offers(caller)
        first = self.offers[0]
        if not first.refusal and first.isolation in DEFAULT_ISOLATIONS:
            self.fields["runtime"].initial = first.runtime
        images = access.images(caller).order_by("name").values_list("name", "name").distinct()
        self.fields["image"] = forms.CharField(initial=_DEFAULTS.image, widget=forms.Select(choices=list(images)))
        volumes = [("", "None"), (NEW_VOLUME, "A new volume"), *_choices(access.volumes(caller))]
        self.fields["volume"].widget = forms.Select(choices=volumes)
        self.fields.update(_sizing(first.host, _DEFAULTS) | setup_form.fields(caller))

    def wanted(self) -> WorkspaceIn:
        """Return the request for the workspace, without its volume, which may not exist yet."""
        values = self.cleaned_data
        return parse(
            WorkspaceIn,
            **{name: values[name] or None for name in ("name", "runtime")},
            **{name: values[name] for name in ("image", "cpu", "memory_mib", "disk_gib", "idle_timeout_s")},
            env=values["env"],
            labels=values["labels"],
            setup=setup_form.wanted(values),
            network={"mode": values["network"]} if values["network"] else None,
        )


class SettingsForm(forms.Form):
    name = _name(required=True)
    labels = fields.Labels()
    env = fields.Environment("Add or replace variables")
    unset = forms.MultipleChoiceField(label="Remove variables", required=False)

    def __init__(self, data: Any, workspace: Workspace) -> None:
        super().__init__(data, initial={"name": workspace.name, "labels": workspace.labels}, auto_id="settings_%s")
        self._env = workspace.env
        self.fields["unset"].choices = [(name, name) for name in sorted(workspace.env)]  # type: ignore[attr-defined]
        self.fields.update(_sizing(workspace.host, workspace))

    def wanted(self) -> WorkspacePatch:
        values = {name: self.cleaned_data[name] for name in self.changed_data}
        if values.pop("unset", ()) or "env" in values:
            kept = {name: value for name, value in self._env.items() if name not in self.cleaned_data["unset"]}
            values["env"] = kept | self.cleaned_data["env"]
        return parse(WorkspacePatch, **values, restart="restart" in self.data)


class VolumeForm(forms.Form):
    size_gib = forms.IntegerField(label="Size (GiB)", initial=VolumeIn().size_gib)
    labels = fields.Labels()

    def __init__(self, data: Any, volume: Volume | None = None) -> None:
        super().__init__(data, initial=vars(volume) if volume else None)
        self.fields["name"] = _name(required=volume is not None)
        self.order_fields(["name"])


class AttachForm(forms.Form):
    volume = forms.CharField()
    path = forms.CharField(label="Mount at", initial=MountIn().path)
    read_only = forms.BooleanField(required=False)

    def __init__(self, data: Any, caller: Caller, workspace: Workspace) -> None:
        super().__init__(data, auto_id="attach_%s")
        if workspace.attachments.filter(path=self.fields["path"].initial).exists():
            self.fields["path"].initial = f"/data{workspace.attachments.count() + 1}"
        fitting = access.volumes(caller).filter(family__in=["", workspace.capabilities.volume_family])
        self.volumes = _choices(fitting.exclude(attachments__workspace=workspace))
        self.fields["volume"].widget = forms.Select(choices=self.volumes)
