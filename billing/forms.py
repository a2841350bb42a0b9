"""The forms of the billing pages and the admin panel. Each `values()` holds its form to the rules of the REST API."""

from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.postgres.forms import SimpleArrayField

from accounts.models import Team
from accounts.pages.forms import parse
from billing import limits, schemas
from billing.models import Account, Plan, Resource
from billing.models.plans import ISOLATIONS, NETWORK_MODES, RUNTIMES
from billing.money import plain
from machines.runtimes.table import WEAK_ISOLATIONS

_BUDGET = schemas.BudgetPatch()
_LISTS = {"runtimes": RUNTIMES, "weak_isolations": WEAK_ISOLATIONS}
NUMBERS = [name for name in limits.NAMES if name not in (*_LISTS, "network_mode")]
_WEAK_HELP = "Allow these only to teams whose code you trust."


def _choices(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


def _list_override(name: str, advice: str = "") -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=limits.title(name),
        choices=[*_choices(_LISTS[name]), ("none", "none at all")],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=f"{advice} With nothing ticked, the plan decides.".strip(),
    )


class Dollars(forms.DecimalField):
    def prepare_value(self, value: Any) -> Any:
        return plain(value) if isinstance(value, Decimal) else value


class BudgetForm(forms.Form):
    amount = Dollars(label="Dollars a month")
    alert_percents = SimpleArrayField(
        forms.IntegerField(),
        label="Warn at these percentages",
        required=False,
        initial=_BUDGET.alert_percents,
        help_text="There is always an alert at 100.",
    )
    grace_s = forms.IntegerField(
        label="Grace period in seconds",
        initial=_BUDGET.grace_s,
        help_text="From the cap until running workspaces are suspended.",
    )
    webhook_url = forms.CharField(label="Webhook URL", required=False, help_text="Optional. Gets each alert, signed.")

    def values(self) -> dict[str, Any]:
        return parse(schemas.BudgetPatch, **self.cleaned_data).model_dump(exclude_unset=True)


class NewBudgetForm(BudgetForm):
    key_id = forms.TypedChoiceField(label="For", required=False, empty_value=None)
    field_order = ["key_id"]

    def __init__(self, *args: Any, team: Team, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        keys = [(key.id, f"Key {key}") for key in team.keys.filter(revoked_at=None).order_by("name")]
        self.fields["key_id"].choices = [("", "The whole team"), *keys]  # type: ignore[attr-defined]

    def values(self) -> dict[str, Any]:
        return parse(schemas.BudgetIn, **self.cleaned_data).model_dump()


class PlanForm(forms.ModelForm):
    runtimes = forms.MultipleChoiceField(
        label="Allowed runtimes",
        choices=_choices(RUNTIMES),
        initial=RUNTIMES,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    weak_isolations = forms.MultipleChoiceField(
        label="Allowed weak isolations",
        choices=_choices(WEAK_ISOLATIONS),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_WEAK_HELP,
    )

    class Meta:
        model = Plan
        fields = ["name", *limits.NAMES, "is_default"]
        labels = {name: limits.title(name) for name in NUMBERS}
        widgets = {name: forms.NumberInput({"placeholder": "No limit"}) for name in NUMBERS}

    def _post_clean(self) -> None:
        """Skip the model's own validation. `plans.save` checks the name and the default, under its lock."""

    def values(self) -> dict[str, Any]:
        runtimes = self.cleaned_data["runtimes"]
        values = self.cleaned_data | {"runtimes": None if set(runtimes) == set(RUNTIMES) else runtimes}
        return parse(schemas.PlanIn, **values).model_dump()


class Override(forms.IntegerField):
    """A number, the word `unlimited`, or nothing for the plan's own limit."""

    LIFTED = "unlimited"
    widget = forms.TextInput
    default_error_messages = {"invalid": "Enter a whole number, or the word unlimited."}

    def to_python(self, value: Any) -> Any:
        return self.LIFTED if str(value).strip().lower() == self.LIFTED else super().to_python(value)


class LimitsForm(forms.Form):
    plan = forms.ModelChoiceField(Plan.objects.all(), empty_label=None)
    runtimes = _list_override("runtimes")
    weak_isolations = _list_override("weak_isolations", _WEAK_HELP)
    network_mode = forms.ChoiceField(
        label="Most open network mode", choices=[("", "As the plan says"), *_choices(NETWORK_MODES)], required=False
    )

    def __init__(self, *args: Any, account: Account, **kwargs: Any) -> None:
        own = {name: Override.LIFTED if value is None else value for name, value in account.overrides.items()}
        for name in own.keys() & _LISTS:
            own[name] = _LISTS[name] if own[name] == Override.LIFTED else own[name] or ["none"]
        kwargs["initial"] = own | {"plan": account.plan}
        super().__init__(*args, **kwargs)
        for name in NUMBERS:
            self.fields[name] = Override(label=limits.title(name), required=False)
            planned = getattr(account.plan, name)
            self.fields[name].widget.attrs["placeholder"] = f"Plan: {Override.LIFTED if planned is None else planned}"
        self.order_fields(["plan", *NUMBERS, "network_mode"])

    def values(self) -> dict[str, Any]:
        given = {name: self.cleaned_data[name] for name in limits.NAMES}
        own = {name: value for name, value in given.items() if value not in (None, "", [])}
        own = {name: None if value == Override.LIFTED else value for name, value in own.items()}
        own |= {name: [] for name in _LISTS if "none" in given[name]}
        inherit = [name for name in given if name not in own]
        patch = parse(schemas.LimitsPatch, plan=self.cleaned_data["plan"].name, inherit=inherit, **own)
        return patch.model_dump(exclude_unset=True)


class RateForm(forms.Form):
    resource = forms.ChoiceField(choices=Resource.choices)
    price = Dollars(help_text="Dollars per vCPU-hour of CPU, GiB-hour of memory or GB-month of storage.")
    starts_at = forms.DateTimeField(
        label="Starts at (UTC)",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
        help_text="Leave it empty to start now.",
    )

    def values(self) -> dict[str, Any]:
        return parse(schemas.RateIn, **self.cleaned_data).model_dump()


class CreditForm(forms.Form):
    amount = Dollars(label="Dollars")
    reason = forms.CharField(help_text="The team sees this.")

    def values(self, team: Team) -> dict[str, Any]:
        return parse(schemas.CreditIn, team_id=team.id, **self.cleaned_data).model_dump(include={"amount", "reason"})


class IsolationForm(forms.Form):
    forbidden = forms.MultipleChoiceField(
        choices=list(ISOLATIONS.items()), required=False, widget=forms.CheckboxSelectMultiple
    )
