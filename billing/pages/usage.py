"""The Usage page, and the team's limits and prices."""

from decimal import Decimal
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from accounts.pages.access import PageRequest, team_page
from accounts.pages.forms import parse
from billing import budgets, exports, limits, periods, rates, reports, schemas, usage
from billing.models import Rate
from common.api import Input

SHOWN = 8


class View(Input):
    month: schemas.Month | None = None
    by: usage.Grouping = "day"
    label: str = ""


def _asked(request: PageRequest) -> tuple[View, usage.Query]:
    request.caller.require("read")
    view = parse(View, **{name: value for name in View.model_fields if (value := request.GET.get(name))})
    return view, usage.Query(*periods.span(view.month or periods.this_month()), team_id=request.caller.team.id)


@team_page
def index(request: PageRequest) -> HttpResponse:
    view, query = _asked(request)
    labels = usage.labels(query)
    label = view.label or next(iter(labels), "")
    groupings: list[usage.Grouping] = ["workspace", "user", "label", "key"]
    month = query.start.date()
    context = {
        "month": month,
        "previous": periods.previous_month(month),
        "next": periods.next_month(month) if month < periods.this_month() else None,
        "total": usage.total(query).figures,
        "chart": reports.daily_costs(query),
        "rankings": [_ranking(query, by, label) for by in groupings],
        "labels": labels,
        "label": label,
        "spent_budgets": budgets.reached().filter(team=request.caller.team).select_related("team", "key")[:SHOWN],
    }
    return render(request, "billing/usage.html", context)


def _ranking(query: usage.Query, by: usage.Grouping, label: str) -> dict[str, Any]:
    tallies = usage.grouped(query, by, label) if label or by != "label" else []
    rest = tallies[SHOWN:]
    return {"by": by, "top": tallies[:SHOWN], "others": len(rest), "rest": sum((t.cost for t in rest), Decimal(0))}


@team_page
def export(request: PageRequest) -> HttpResponse:
    view, query = _asked(request)
    return exports.usage_csv(view.by, usage.grouped(query, view.by, view.label))


@team_page
def limits_and_prices(request: PageRequest) -> HttpResponse:
    request.caller.require("read")
    account = limits.account_of(request.caller.team.id)
    context = {
        "plan": account.plan,
        "limits": reports.limit_rows(account),
        "prices": {rates.UNITS[resource].name: price for resource, price in rates.current().items()},
        "coming": [
            (rate, rates.UNITS[rate.resource].name)
            for rate in Rate.objects.filter(starts_at__gt=periods.now()).order_by("starts_at")
        ],
    }
    return render(request, "billing/limits.html", context)
