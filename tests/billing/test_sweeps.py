"""A row that raises does not hold up the rows after it."""

from datetime import timedelta
from decimal import Decimal

from billing import budgets, invoices, periods, tasks
from billing.models import Alert, Budget, Invoice
from tests.billing import used
from tests.support.faults import fail_once


def two_spent_budgets(*callers):
    made = [budgets.create(caller, caller.team, amount=Decimal(1), grace_s=0) for caller in callers]
    Budget.objects.update(amount=0)
    return made


def test_a_bad_budget_does_not_block_the_next(owner, monkeypatch):
    two_spent_budgets(owner, owner)
    fail_once(monkeypatch, budgets, "_evaluate")
    budgets.check_all()
    assert budgets.reached().count() == 1


def test_a_team_whose_spending_fails_does_not_block_the_next(owner, admin, monkeypatch):
    two_spent_budgets(owner, admin)
    fail_once(monkeypatch, budgets, "spending")
    budgets.check_all()
    assert budgets.reached().count() == 1


def test_a_bad_alert_does_not_block_the_next(owner, monkeypatch):
    two_spent_budgets(owner, owner)
    monkeypatch.setattr(tasks.deliver_alert, "delay", tasks.deliver_alert.run)
    fail_once(monkeypatch, tasks.deliver_alert, "delay")
    tasks.check_budgets.run()
    assert sorted(Alert.objects.values_list("attempts", flat=True)) == [0, 1]


def test_a_team_that_cannot_be_invoiced_does_not_block_the_next(owner, admin, monkeypatch):
    start = periods.midnight(periods.previous_month(periods.previous_month(periods.this_month())))
    for caller in (owner, admin):
        used(caller, start, start + timedelta(hours=1), vcpu=1)
    fail_once(monkeypatch, invoices, "_close_month")
    invoices.close_due()
    assert [invoice.team for invoice in Invoice.objects.all()] == [admin.team]
