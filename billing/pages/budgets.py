"""The budgets pages."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import go_to, refusals_shown_in, status_of, submitted
from billing import budgets, reports
from billing.forms import BudgetForm, NewBudgetForm
from common.lookup import found


@team_page
def index(request: PageRequest) -> HttpResponse:
    caller = request.caller
    form = NewBudgetForm(submitted(request), team=caller.team)
    if form.is_valid():
        with refusals_shown_in(form):
            budgets.create(caller, caller.team, **form.values())
            messages.success(request, "The budget is set.")
            return go_to(request, "billing:budgets")
    context = {"form": form, "budgets": reports.budgets_for(caller, budgets.visible(caller))}
    return render(request, "billing/budgets.html", context, status=status_of(form))


@never_cache
@team_page
def detail(request: PageRequest, budget_id: UUID) -> HttpResponse:
    budget = found(budgets.visible(request.caller), "budget", pk=budget_id)
    [shown] = reports.budgets_for(request.caller, [budget])
    form = BudgetForm(submitted(request), initial=shown)
    if form.is_valid():
        with refusals_shown_in(form):
            budgets.change(request.caller, budget, **form.values())
            messages.success(request, "The budget is changed.")
            return go_to(request, "billing:budgets")
    context = {"form": form, "budget": shown, "alerts": budget.alerts.all()[:20]}
    return render(request, "billing/budget.html", context, status=status_of(form))


@require_POST
@team_page
def delete(request: PageRequest, budget_id: UUID) -> HttpResponse:
    budgets.delete(request.caller, found(budgets.visible(request.caller), "budget", pk=budget_id))
    messages.success(request, "The budget is removed.")
    return go_to(request, "billing:budgets")
