"""The set-up's part of the form for a new workspace."""

from typing import Any

from django import forms

from accounts.callers import Caller
from accounts.pages.forms import parse
from workspaces.agent.setup.schemas import SetupIn
from workspaces.models import Dotfiles
from workspaces.pages.fields import Lines


def fields(caller: Caller) -> dict[str, forms.Field]:
    secrets = caller.team.secrets.order_by("name").values_list("name", "name")
    return {
        "git_url": _line("Git repository", "https://example.com/team/project.git"),
        "branch": _line("Branch", "Its default"),
        "git_secret": forms.ChoiceField(
            label="Token",
            choices=[("", "None"), *secrets],
            required=False,
            help_text="For a private repository: one of the team's secrets.",
        ),
        "script": Lines("Set-up script", "pip install -r requirements.txt", "Runs once, in the repository's folder."),
        "dotfiles_url": _line(
            "Your dotfiles",
            "https://example.com/you/dotfiles.git",
            help_text="Its install.sh is run, or else its dotfiles are linked. Remembered for your next workspace.",
            initial=Dotfiles.objects.filter(user=caller.user).values_list("url", flat=True).first(),
        ),
    }


def wanted(values: dict[str, Any]) -> SetupIn:
    return parse(SetupIn, **{name: values[name] for name in SetupIn.model_fields if values[name]})


def remember(caller: Caller, values: dict[str, Any]) -> None:
    Dotfiles.objects.update_or_create({"url": values["dotfiles_url"]}, user=caller.user)


def _line(label: str, placeholder: str, **options: Any) -> forms.Field:
    widget = forms.TextInput({"placeholder": placeholder, "spellcheck": "false"})
    return forms.CharField(label=label, required=False, widget=widget, **options)
