import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import IntegrityError, connection, transaction

from billing import invoices, metering, periods
from billing.models import Credit, Interval, Invoice, Rate
from tests.billing import refusal, subject_of, used, utc
from tests.billing.runs import insert_runs


@pytest.fixture
def invoice(admin, owner):
    """Of $12.00."""
    used(owner, utc(2025, 1, 1), utc(2025, 1, 11), vcpu=1)
    [invoice] = invoices.close(admin)
    return invoice


def test_a_hundred_thousand_short_runs_bill_84_dollars_for_cpu(admin, owner):
    Rate.objects.create(resource="cpu", price=Decimal("0.000014") * 3600, starts_at=utc(2025, 1, 1))
    insert_runs(owner.team, utc(2025, 1, 1), 100_000)
    [invoice] = invoices.close(admin)
    [cpu] = (line for line in invoice.lines if line["kind"] == "cpu")
    assert (cpu["metered"], cpu["amount"]) == (6_000_000, "84.00")


def test_beat_closes_each_month_once_with_no_gap_in_the_numbers(transactional_db, admin, owner):
    for caller in (admin, owner):
        used(caller, utc(2025, 1, 31, 23), utc(2025, 3, 1, 2), vcpu=1)

    def beat(_):
        invoices.close_due()
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(beat, range(8)))
    assert sorted(Invoice.objects.values_list("serial", flat=True)) == [1, 2, 3, 4, 5, 6]
    assert [str(each.total) for each in owner.team.invoices.order_by("month")] == ["0.05", "33.60", "0.10"]


def test_beat_waits_an_hour_after_the_month_ends(owner, monkeypatch):
    used(owner, utc(2025, 1, 31), None, vcpu=1)
    for now, count in [(utc(2025, 2, 1, 0, 59), 0), (utc(2025, 2, 1, 1), 1)]:
        monkeypatch.setattr(periods, "now", lambda now=now: now)
        invoices.close_due()
        assert Invoice.objects.count() == count
    assert Invoice.objects.get().total == Decimal("1.20")


def test_a_backdated_change_cannot_reach_into_an_invoiced_month(admin, owner):
    subject = subject_of(owner)
    metering.set_usage(subject, vcpu=1, at=utc(2025, 1, 31))
    invoices.close(admin, utc(2025, 1, 1).date())
    metering.set_usage(subject, at=utc(2025, 1, 31, 12))
    assert Interval.objects.get().ended_at == utc(2025, 2, 1)


def test_the_database_refuses_to_rewrite_history(admin, owner, invoice):
    invoices.add_credit(admin, owner.team, Decimal(1), "Goodwill")
    edits = {Invoice: {"total": 0}, Credit: {"amount": 9}, Interval: {"vcpu": 0}, Rate: {"price": 0}}
    for model, edit in edits.items():
        with pytest.raises(IntegrityError, match="cannot be changed"), transaction.atomic():
            model.objects.update(**edit)
        with pytest.raises(IntegrityError, match="cannot be changed"), transaction.atomic():
            model.objects.all().delete()


def test_the_database_refuses_overlapping_intervals(owner):
    interval = used(owner, utc(2025, 1, 1), utc(2025, 1, 3), vcpu=1)
    interval.pk, interval.started_at, interval.ended_at = None, utc(2025, 1, 2), None
    with pytest.raises(IntegrityError, match="intervals_do_not_overlap"):
        interval.save()


def test_an_invoice_takes_only_the_paid_mark(rest, admin, invoice):
    call, path = rest(admin), f"/admin/invoices/{invoice.id}"
    assert "Add a credit" in refusal(call("patch", path, total="0", paid=True), 409)["message"]
    assert call("get", f"/invoices/{invoice.id}").json()["status"] == "due"
    paid = call("patch", path, paid=True).json()
    assert (paid["status"], paid["total"]) == ("paid", "12.00")
    assert refusal(call("post", "/admin/invoices/close", month=f"{periods.now():%Y-%m}"), 409)["code"] == "month_open"
    assert call("post", "/admin/invoices/close").json()["items"] == []


def test_a_credit_comes_off_later_invoices_until_it_is_used_up(rest, admin, owner, invoice):
    call, credit = rest(admin), {"team_id": owner.team.id, "invoice_id": invoice.id, "reason": "Outage"}
    for amount in ("0", "-1", "0.001", "NaN"):
        assert "amount" in refusal(call("post", "/admin/credits", amount=amount, **credit), 422)["message"]
    assert call("post", "/admin/credits", amount="15", **credit).status_code == 201
    for month in (2, 3, 4):
        used(owner, utc(2025, month, 1), utc(2025, month, 11), vcpu=1)
    invoices.close(admin)
    assert [each.total for each in owner.team.invoices.order_by("month")] == [12, 0, 9, 12]


def test_negative_overlapping_and_backdated_rates_are_refused(rest, admin):
    call, soon = rest(admin), periods.now() + timedelta(days=1)

    def rate(**body):
        return call("post", "/admin/rates", **{"resource": "cpu", "price": "0.06", "starts_at": soon} | body)

    assert "negative" in refusal(rate(price="-0.01"), 422)["message"]
    assert "never changes the past" in refusal(rate(starts_at=utc(2025, 1, 1)), 422)["message"]
    coming = rate().json()
    assert refusal(rate(price="0.07"), 409)["code"] == "rate_overlap"
    assert call("delete", f"/admin/rates/{coming['id']}").status_code == 204
    assert refusal(call("delete", f"/admin/rates/{Rate.objects.first().id}"), 409)["code"] == "rate_in_force"
    prices = {each["resource"]: each["price"] for each in call("get", "/rates").json()["items"]}
    assert prices == {"cpu": "0.05", "memory": "0.016", "storage": "0.15"}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", '=A1,"x"\n'])
def test_names_stay_text_in_csv(browsing, admin, owner, name):
    def rows(path):
        return list(csv.DictReader(io.StringIO(browsing(owner).get(path).text)))

    owner.team.name = name
    owner.team.save()
    used(owner, utc(2025, 1, 1), utc(2025, 1, 11), name=name, labels={"job": name}, vcpu=1)
    invoices.add_credit(admin, owner.team, Decimal(2), "Goodwill")
    [invoice] = invoices.close(admin)
    lines = rows(f"/invoices/{invoice.id}/csv/")
    assert [(line["team"], line["amount"]) for line in lines] == [(f"'{name}", "12.00"), (f"'{name}", "-2.00")]
    for by in ("workspace", "label"):
        assert [row["name"] for row in rows(f"/usage/export/?month=2025-01&by={by}&label=job")] == [f"'{name}"]
