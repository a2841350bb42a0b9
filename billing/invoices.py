"""Closing months into invoices, and what may happen to an invoice afterwards."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min, QuerySet, Sum
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from accounts.models import Team
from billing import periods, usage
from billing.locks import lock, lock_named
from billing.models import Credit, Interval, Invoice, Resource
from billing.money import plain, rounded
from billing.rates import UNITS
from common.errors import Conflict, Invalid
from common.lookup import found
from common.sweeps import guarded

CLOSE_DELAY = timedelta(hours=1)
"""How long after a month's end beat waits, so that a host that died near midnight is noticed first."""


FROZEN = "A closed invoice cannot be changed or deleted. Add a credit instead."


def visible(caller: Caller) -> QuerySet[Invoice]:
    caller.require("read")
    return caller.team.invoices.all()


def find(caller: Caller, invoice_id: UUID) -> Invoice:
    return found(Invoice.objects if caller.is_admin else visible(caller), "invoice", pk=invoice_id)


def close_due() -> None:
    """Invoice every team for the months that have ended. If one team fails, the next run tries it again."""
    for team in Team.objects.order_by("created_at"):
        with guarded(team):
            _close_before(None, team, periods.month_of(periods.now() - CLOSE_DELAY))


def close(caller: Caller, month: date | None = None) -> list[Invoice]:
    """Invoice every team up to and including `month`, by default the last one. Returns only the new invoices."""
    caller.require("admin")
    this_month = periods.this_month()
    if month and month >= this_month:
        raise Conflict(f"{month:%B %Y} has not ended, so it cannot be closed yet.", code="month_open")
    before = periods.next_month(month) if month else this_month
    return [invoice for team in Team.objects.order_by("created_at") for invoice in _close_before(caller, team, before)]


def _close_before(caller: Caller | None, team: Team, before: date) -> list[Invoice]:
    """Invoice a team for each open month before `before`. Oldest go first, since credit carries to the next invoice."""
    if latest := team.invoices.aggregate(month=Max("month"))["month"]:
        month = periods.next_month(latest)
    elif first := Interval.objects.filter(team=team).aggregate(at=Min("started_at"))["at"]:
        month = periods.month_of(first)
    else:
        return []
    closed = []
    while month < before:
        if invoice := _close_month(caller, team, month):
            closed.append(invoice)
        month = periods.next_month(month)
    return closed


@transaction.atomic
def _close_month(caller: Caller | None, team: Team, month: date) -> Invoice | None:
    lock(team.id)
    if team.invoices.filter(month=month).exists():
        return None
    used = usage.total(usage.Query(*periods.span(month), team_id=team.id)).used
    lines = [_line(name, price, used[name, price]) for resource in UNITS for name, price in used if name == resource]
    if not lines:
        return None
    charged = sum((Decimal(line["amount"]) for line in lines), Decimal(0))
    if credited := min(credit_left(team), charged):
        lines.append({"kind": "credit", "description": "Credit", "amount": str(-credited)})
    lock_named("invoice numbers")  # a sequence would leave a gap after each rollback
    invoice = Invoice.objects.create(
        serial=Invoice.objects.aggregate(last=Max("serial", default=0))["last"] + 1,
        team=team,
        month=month,
        issuer=settings.ROOST_INVOICE_ISSUER,
        team_name=team.name,
        lines=lines,
        credited=credited,
        total=charged - credited,
    )
    audit.record(caller, "invoice.close", invoice.number, team=team, month=f"{month:%Y-%m}", total=str(invoice.total))
    return invoice


def _line(resource: str, price: Decimal, metered: int) -> dict[str, Any]:
    """Build one line of an invoice. This is the only place where a charge is rounded."""
    unit = UNITS[resource]
    return {
        "kind": str(resource),
        "description": Resource(resource).label,
        "metered": metered,
        "quantity": plain(rounded(unit.quantity(metered), 6)),
        "unit": unit.name,
        "price": plain(price),
        "amount": str(rounded(unit.cost(metered, price))),
    }


@transaction.atomic
def mark_paid(caller: Caller, invoice: Invoice, paid: bool = True) -> Invoice:
    """Mark an invoice paid, or unpaid again after a mistake. Marking it as it already is keeps the date."""
    caller.require("admin")
    paid_at: datetime | None = timezone.now() if paid else None
    if Invoice.objects.filter(pk=invoice.pk, paid_at__isnull=paid).update(paid_at=paid_at):
        audit.record(caller, "invoice.paid" if paid else "invoice.unpaid", invoice.number, team=invoice.team)
    invoice.refresh_from_db()
    return invoice


@transaction.atomic
def add_credit(caller: Caller, team: Team, amount: Decimal, reason: str, invoice: Invoice | None = None) -> Credit:
    caller.require("admin")
    if amount <= 0:
        raise Invalid("amount: a credit must be more than zero.")
    if invoice and invoice.team_id != team.id:
        raise Invalid(f"invoice: {invoice.number} was sent to another team.")
    credit = Credit.objects.create(team=team, invoice=invoice, amount=amount, reason=reason)
    audit.record(caller, "credit.add", str(invoice or team.name), team=team, amount=str(amount), reason=reason)
    return credit


def credit_left(team: Team) -> Decimal:
    given = team.credits.aggregate(sum=Sum("amount", default=0))["sum"]
    return given - team.invoices.aggregate(sum=Sum("credited", default=0))["sum"]
