"""The forms of the dashboard and the admin panel."""

import re
from typing import Any

from django import forms

from accounts.callers import Caller
from accounts.pages.forms import parse
from networking import schemas
from networking.models import NamedList
from networking.policies import Settings

MODES = [
    ("public", "Public: the internet, but nothing internal"),
    ("allowlist", "Allow list: only what is listed"),
    ("none", "None: no way out"),
]


class Entries(forms.CharField):
    """A list as people paste one: a line, comma or space between entries, and `#` before a comment."""

    def __init__(self, label: str, help_text: str = "", rows: int = 3) -> None:
        widget = forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false"})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return re.sub("#.*", "", super().clean(value)).replace(",", " ").split()


class ListForm(forms.Form):
    name = forms.CharField()
    description = forms.CharField(required=False)
    entries = Entries("Domains and ranges", "One a line, like example.com, *.example.com or 203.0.113.0/24.", rows=12)

    def __init__(self, data: Any, existing: NamedList | None) -> None:
        super().__init__(data, initial=vars(existing) if existing else None)
        self.fields["name"].disabled = existing is not None

    def wanted(self) -> schemas.NewList:
        return parse(schemas.NewList, **self.cleaned_data)


class SecretForm(forms.Form):
    name = forms.CharField(
        help_text="Also the name of its environment variable.", widget=forms.TextInput({"placeholder": "API_TOKEN"})
    )
    value = forms.CharField(strip=False)
    domains = Entries(
        "Bind to domains",
        "Workspaces then hold only a placeholder, and Roost puts the value into HTTPS requests to these domains. "
        "With none, they can read the value.",
        rows=2,
    )
    allow_http = forms.BooleanField(label="Also send it over plain HTTP, where others can read it", required=False)
    all_workspaces = forms.BooleanField(label="Give it to every workspace of the team", required=False)

    def values(self) -> dict[str, Any]:
        # A browser sends every line break as CRLF.
        return self.cleaned_data | {"value": self.cleaned_data["value"].replace("\r\n", "\n") or None}


class NetworkForm(forms.Form):
    mode = forms.ChoiceField(choices=MODES)
    allow = Entries("Allow", "One a line, like example.com, *.example.com or 203.0.113.0/24.")
    deny = Entries("Deny", rows=2)
    lists = forms.MultipleChoiceField(label="Named lists", required=False)
    secrets = forms.MultipleChoiceField(required=False)
    private_network = forms.CharField(
        required=False, help_text="Workspaces of this team that give the same name here reach each other by name."
    )

    def __init__(self, data: Any, caller: Caller, settings: Settings) -> None:
        super().__init__(data, initial=settings, auto_id="network_%s")
        for name, rows in (("lists", NamedList.objects), ("secrets", caller.team.secrets.order_by("name"))):
            self.fields[name].choices = list(rows.values_list("name", "name"))  # type: ignore[attr-defined]

    def wanted(self) -> schemas.NetworkIn:
        return parse(schemas.NetworkIn, **self.cleaned_data)
