"""The form for the timers that stop or delete a workspace."""

from collections.abc import Callable
from typing import Any, get_args
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import changed, parse, refusals_shown_in, submitted
from workspaces import access
from workspaces.lifecycle import updates
from workspaces.models import Workspace
from workspaces.pages import fields
from workspaces.schemas import OnExpiry, OnIdle, WorkspacePatch

_USUAL_S = (3600, 86400, 7 * 86400, 30 * 86400)
_AS_IT_IS = -1


class TimersForm(forms.Form):
    """Each field comes back with the value that it showed, so a stale form revives no timer that has ended."""

    def __init__(self, data: Any, workspace: Workspace) -> None:
        super().__init__(data, auto_id="timers_%s")
        ends_at = workspace.expires_at

        def lifetime(seconds: int) -> str:
            return f"On {ends_at:%-d %b %Y, %H:%M} UTC" if seconds == _AS_IT_IS else f"In {fields.duration(seconds)}"

        self.fields = {
            "lifetime_s": _seconds("Lifetime ends", _AS_IT_IS if ends_at else None, lifetime),
            "on_expiry": _action("When it ends", workspace.expiry_action, OnExpiry),
            "on_idle": _action("When idle", workspace.on_idle, OnIdle),
            "wake_lifetime_s": _seconds("Suspend once woken", workspace.wake_lifetime_s, fields.delay),
            "delete_after_stop_s": _seconds("Delete once stopped", workspace.delete_after_stop_s, fields.delay),
            "delete_after_suspend_s": _seconds("Delete once suspended", workspace.delete_after_suspend_s, fields.delay),
        }

    def wanted(self) -> WorkspacePatch:
        values = {name: self.cleaned_data[name] for name in self.changed_data}
        if values.get("lifetime_s"):  # it is to end as the form shows
            values["on_expiry"] = self.cleaned_data["on_expiry"]
        return parse(WorkspacePatch, **values)


def _seconds(label: str, current: int | None, describe: Callable[[int], str]) -> forms.Field:
    values = sorted({*_USUAL_S} if current is None else {*_USUAL_S, current})
    widget = forms.Select(choices=[("", "Never"), *((value, describe(value)) for value in values)])
    return forms.IntegerField(label=label, initial=current, required=False, widget=widget, show_hidden_initial=True)


def _action(label: str, current: str, actions: Any) -> forms.Field:
    choices = [(action, action.capitalize()) for action in get_args(actions)]
    return forms.ChoiceField(label=label, initial=current, choices=choices, show_hidden_initial=True)


@team_page
def change(request: PageRequest, workspace_id: UUID) -> HttpResponse:
    workspace = access.workspace(request.caller, workspace_id, "write")
    form = TimersForm(submitted(request), workspace)
    if form.is_valid():
        with refusals_shown_in(form):
            workspace = updates.update(request.caller, workspace, form.wanted())
            return changed(_shown(request, workspace, TimersForm(None, workspace), saved=True))
    return _shown(request, workspace, form)


def _shown(request: PageRequest, workspace: Workspace, form: TimersForm, **flags: bool) -> HttpResponse:
    return render(request, "workspaces/_timers.html", {"workspace": workspace, "form": form, **flags})
