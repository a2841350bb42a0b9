"""Rates, budgets, metered usage, invoices and credits."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest
from django.template.loader import render_to_string

from accounts.callers import Caller
from accounts.panel import Panel, badge, operation
from billing import budgets, invoices, periods, rates
from billing.forms import BudgetForm, CreditForm, RateForm
from billing.models import Budget, Credit, Invoice, Rate
from billing.money import dollars
from billing.templatetags import money


class RatePanel(Panel):
    intro = "Each price holds until the next for the same resource. A new price never changes the past."
    list_display = fields = ["resource", "cost", "starts_at", "status"]
    list_filter = ["resource"]

    @admin.display(description="price", ordering="price")
    def cost(self, rate: Rate) -> str:
        return f"{money.price(rate.price)} per {rates.UNITS[rate.resource].name}"

    def status(self, rate: Rate) -> str:
        now = periods.now()
        if rate.starts_at > now:
            return badge("Coming", "info")
        later = Rate.objects.filter(resource=rate.resource, starts_at__gt=rate.starts_at, starts_at__lte=now)
        return badge("Replaced") if later.exists() else badge("In force", "ok")

    @operation("Set a price", lambda data, _: RateForm(data), on_row=False)
    def add(self, caller: Caller, _: None, form: RateForm) -> str:
        """It applies to every team, also to workspaces that are already running."""
        return f"The price is set: {rates.schedule(caller, **form.values())} UTC."

    @operation("Withdraw", offered=lambda rate: rate.starts_at > periods.now(), danger=True)
    def cancel(self, caller: Caller, rate: Rate, form: Form) -> str:
        """The price before it stays in force."""
        rates.cancel(caller, rate)
        return "The price is withdrawn."


class BudgetPanel(Panel):
    intro = "Monthly caps, set by teams or by an admin. Add one from a team's page."
    list_display = ["__str__", "team", "cap", "spent", "status", "set_by"]
    fields = ["team", "key", "cap", "spent", "status", "set_by", "alert_percents", "grace_s", "webhook_url", "secret"]
    list_filter = ["team"]
    list_select_related = ["team", "key"]

    @admin.display(ordering="amount")
    def cap(self, budget: Budget) -> str:
        return dollars(budget.amount)

    def spent(self, budget: Budget) -> str:
        return dollars(budgets.spending(budget.team_id)[budget.key_id])

    def status(self, budget: Budget) -> str:
        return render_to_string("billing/_budget_state.html", {"budget": budget})

    def set_by(self, budget: Budget) -> str:
        return "An admin" if budget.locked else "The team"

    @admin.display(description="webhook signing secret")
    def secret(self, budget: Budget) -> str:
        return budget.webhook_secret if budget.webhook_url else ""

    @operation("Change", lambda data, budget: BudgetForm(data, initial=vars(budget)))
    def change(self, caller: Caller, budget: Budget, form: BudgetForm) -> str:
        """Raising a spent budget lifts its cap at once."""
        budgets.change(caller, budget, **form.values())
        return "The budget is changed."

    @operation("Remove", danger=True)
    def delete(self, caller: Caller, budget: Budget, form: Form) -> str:
        """Spending under it will have no cap."""
        budgets.delete(caller, budget)
        return "The budget is removed."


class IntervalPanel(Panel):
    intro = "The meter's own records, from which every invoice can be worked out again."
    list_display = ["name", "team", "started_at", "ended_at", "vcpu", "memory_mib", "storage_gib"]
    fields = [*list_display, "kind", "subject_id", "user", "key", "labels"]
    list_filter = ["team", "started_at"]
    list_select_related = ["team"]
    search_fields = ["name", "=subject_id"]
    ordering = ["-id"]


class Unpaid(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("due", "Due"), ("paid", "Paid")]

    def queryset(self, request: HttpRequest, rows: QuerySet[Invoice]) -> QuerySet[Invoice]:
        wanted = {"due": rows.filter(paid_at=None, total__gt=0), "paid": rows.exclude(paid_at=None)}
        return wanted.get(self.value() or "", rows)


class InvoicePanel(Panel):
    intro = "Roost closes each month an hour after it ends. An invoice never changes; correct it with a credit."
    change_form_template = "admin/invoice.html"
    list_display = ["number", "team", "period", "amount", "standing"]
    fields = ["team"]
    list_filter = ["team", Unpaid]
    list_select_related = ["team"]
    search_fields = ["team_name"]

    @admin.display(description="month", ordering="month")
    def period(self, invoice: Invoice) -> str:
        return f"{invoice.month:%B %Y}"

    @admin.display(description="total", ordering="total")
    def amount(self, invoice: Invoice) -> str:
        return dollars(invoice.total)

    @admin.display(description="status")
    def standing(self, invoice: Invoice) -> str:
        return render_to_string("billing/_status.html", {"invoice": invoice})

    @operation("Close last month", on_row=False)
    def close(self, caller: Caller, _: None, form: Form) -> str:
        """Invoices every team for each month that has ended. Months that have an invoice are left alone."""
        return f"New invoices: {len(invoices.close(caller))}."

    @operation("Mark paid", offered=lambda invoice: invoice.status == "due")
    def paid(self, caller: Caller, invoice: Invoice, form: Form) -> str:
        """The invoice shows today as the day of payment."""
        return f"{invoices.mark_paid(caller, invoice)} is marked paid."

    @operation("Mark unpaid", offered=lambda invoice: invoice.paid_at)
    def unpaid(self, caller: Caller, invoice: Invoice, form: Form) -> str:
        """For an invoice that was marked paid by mistake."""
        return f"{invoices.mark_paid(caller, invoice, paid=False)} is marked unpaid."

    @operation("Add credit", lambda data, invoice: CreditForm(data))
    def add_credit(self, caller: Caller, invoice: Invoice, form: CreditForm) -> str:
        """This invoice stays as it is. The credit comes off the team's next ones, and cannot be taken back."""
        return f"{invoices.add_credit(caller, invoice.team, invoice=invoice, **form.values(invoice.team))} added."


class CreditPanel(Panel):
    intro = "Add a credit from the page of a team, or of the invoice that it corrects."
    list_display = fields = ["created_at", "team", "given", "reason", "invoice"]
    list_filter = ["team"]
    list_select_related = ["team", "invoice"]

    @admin.display(description="amount", ordering="amount")
    def given(self, credit: Credit) -> str:
        return dollars(credit.amount)
