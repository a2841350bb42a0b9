"""Summaries that REST, the pages and the admin panel share."""

from collections.abc import Iterable
from dataclasses import asdict
from decimal import Decimal
from functools import cache
from typing import Any

from django.db.models import Sum

from accounts.callers import Caller
from billing import budgets, limits, periods, quota, usage
from billing.models import Account, Budget, Invoice, Resource
from billing.money import rounded


def limits_of(account: Account) -> dict[str, Any]:
    allowed, used = asdict(limits.in_force(account)), quota.in_use(account.pk)
    return allowed | {
        "plan": account.plan.name,
        "overridden": [name for name in limits.NAMES if name in account.overrides],
        "in_use": used,
        "exceeded": [name for name in used if allowed[name] is not None and used[name] > allowed[name]],
    }


def limit_rows(account: Account) -> list[dict[str, Any]]:
    """Return a team's limits and use as the rows of a table."""
    report = limits_of(account)
    return [
        {
            "title": limits.title(name),
            "limit": ", ".join(report[name]) or "none" if isinstance(report[name], list) else report[name],
            "used": report["in_use"].get(name),
            "overridden": name in report["overridden"],
            "exceeded": name in report["exceeded"],
        }
        for name in limits.NAMES
    ]


def daily_costs(query: usage.Query) -> dict[str, Any]:
    """Return each day's cost by resource, for static/js/usage-chart.js to draw."""
    days = usage.grouped(query, "day")
    return {
        "days": [day.name for day in days],
        "series": {resource.label: [float(day.cost_of(resource)) for day in days] for resource in Resource},
    }


def budgets_for(caller: Caller, rows: Iterable[Budget]) -> list[dict[str, Any]]:
    spending = cache(budgets.spending)
    return [
        vars(budget)
        | {
            "name": str(budget),
            "spent": rounded(spending(budget.team_id)[budget.key_id], 6),
            "state": budget.state,
            "suspends_at": budget.suspends_at,
            "editable": budgets.may_change(caller, budget),
        }
        | ({} if budgets.may_change(caller, budget) else {"webhook_url": None, "webhook_secret": None})
        for budget in rows
    ]


def revenue() -> dict[str, Decimal]:
    month = periods.this_month()
    zero = Decimal("0.00")
    invoices = Invoice.objects
    return {
        "this_month": rounded(usage.total(usage.Query(*periods.span(month))).cost),
        **invoices.filter(month=periods.previous_month(month)).aggregate(last_month=Sum("total", default=zero)),
        **invoices.filter(paid_at=None).aggregate(unpaid=Sum("total", default=zero)),
    }
