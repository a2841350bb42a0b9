"""Teams, plans and the isolation policy."""

from typing import Any

from django.contrib import admin
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from accounts.callers import Caller
from accounts.models import Team
from accounts.panel import Panel, badge, operation
from billing import budgets, invoices, limits, periods, plans, quota, reports, usage
from billing.forms import CreditForm, IsolationForm, LimitsForm, NewBudgetForm, PlanForm
from billing.models import IsolationPolicy, Plan
from billing.models.plans import ISOLATIONS
from billing.money import dollars
from machines.runtimes.table import WEAK_ISOLATIONS


def _this_month(team: Team) -> usage.Query:
    return usage.Query(*periods.span(periods.this_month()), team_id=team.id)


class TeamPanel(Panel):
    intro = "To add a team, choose New team in the team switcher."
    change_form_template = "admin/team.html"
    list_display = ["name", "plan", "running", "this_month", "created_at"]
    fields = ["plan", "this_month", "credit_left", "created_at", "id"]
    list_filter = ["account__plan"]
    list_select_related = ["account__plan"]
    search_fields = ["name", "memberships__user__email"]
    ordering = ["name"]

    @admin.display(ordering="account__plan__name")
    def plan(self, team: Team) -> str:
        return team.account.plan.name + (", with overrides" if team.account.overrides else "")

    def running(self, team: Team) -> str:
        used, limit = quota.in_use(team.id)["running_workspaces"], limits.in_force(team.account).running_workspaces
        return str(used) if limit is None else f"{used} of {limit}"

    def this_month(self, team: Team) -> str:
        return dollars(usage.total(_this_month(team)).cost)

    def credit_left(self, team: Team) -> str:
        return dollars(invoices.credit_left(team))

    def details(self, caller: Caller, team: Team) -> dict[str, Any]:
        return {
            "plan": team.account.plan,
            "limits": reports.limit_rows(team.account),
            "chart": reports.daily_costs(_this_month(team)),
            "members": team.memberships.select_related("user").order_by("user__email"),
        }

    @operation("Set limits", lambda data, team: LimitsForm(data, account=team.account))
    def set_limits(self, caller: Caller, team: Team, form: LimitsForm) -> str:
        """An empty field follows the plan, and the word “unlimited” lifts a limit. A limit below present use stops
        nothing: it refuses more until use has fallen."""
        over = reports.limits_of(plans.set_limits(caller, team.id, **form.values()))["exceeded"]
        note = f" The team is over its limit on {', '.join(map(limits.label, over))}, and keeps what it has."
        return "The limits are set." + (note if over else "")

    @operation("Add budget", lambda data, team: NewBudgetForm(data, team=team))
    def add_budget(self, caller: Caller, team: Team, form: NewBudgetForm) -> str:
        """The team sees this budget, and only a Roost admin can change it."""
        values: dict[str, Any] = form.values() | {"locked": True}
        budgets.create(caller, team, **values)
        return "The budget is set."

    @operation("Add credit", lambda data, team: CreditForm(data))
    def add_credit(self, caller: Caller, team: Team, form: CreditForm) -> str:
        """It comes off the team's next invoices, and cannot be taken back."""
        return f"{invoices.add_credit(caller, team, **form.values(team))} added."


class PlanPanel(Panel):
    intro = "Named sets of limits. A team's own limits override its plan's."
    empty_value_display = "No limit"
    list_display = ["name", "teams", "running_workspaces", "vcpu", "memory_mib", "disk_gib", "default"]
    fields = ["teams", "is_default", *limits.NAMES]

    def teams(self, plan: Plan) -> int:
        return plan.accounts.count()

    @admin.display(description="for new teams")
    def default(self, plan: Plan) -> str:
        return badge("Default", "info") if plan.is_default else " "

    @operation("New plan", lambda data, _: PlanForm(data), on_row=False)
    def add(self, caller: Caller, _: None, form: PlanForm) -> str:
        """An empty field is no limit."""
        return f"The plan {plans.save(caller, None, **form.values())} is ready."

    @operation("Change", lambda data, plan: PlanForm(data, instance=plan))
    def change(self, caller: Caller, plan: Plan, form: PlanForm) -> str:
        """It applies to every team on the plan at once. A limit below present use stops nothing."""
        return f"The plan {plans.save(caller, plan.id, **form.values())} is changed."

    @operation("Delete", offered=lambda plan: not plan.is_default, danger=True)
    def delete(self, caller: Caller, plan: Plan, form: Form) -> str:
        """Only a plan with no teams on it can be deleted."""
        plans.delete(caller, plan.id)
        return f"The plan {plan} is deleted."


class IsolationPanel(Panel):
    change_form_template = "admin/isolation.html"
    fields = ["id"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(self.url("change", IsolationPolicy.objects.get().pk))

    def details(self, caller: Caller, policy: IsolationPolicy) -> dict[str, Any]:
        return {"isolations": ISOLATIONS, "weak": WEAK_ISOLATIONS}

    @operation("Change", lambda data, policy: IsolationForm(data, initial=vars(policy)))
    def change(self, caller: Caller, policy: IsolationPolicy, form: IsolationForm) -> str:
        """No team can create, start or wake a workspace with a forbidden kind of isolation. Those that are running
        carry on until they next sleep."""
        plans.forbid_isolations(caller, form.cleaned_data["forbidden"])
        return "The isolation policy is changed."
