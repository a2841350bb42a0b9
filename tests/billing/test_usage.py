from decimal import Decimal

import pytest
from django.db import transaction

from billing import budgets, invoices, metering
from tests.billing import refusal, subject_of, used, utc


@pytest.fixture
@transaction.atomic
def january(owner, member):
    """Two days awake and one asleep, across midnights, and an hour of a colleague's."""
    subject = subject_of(owner, "<b>long</b>", labels={"project": "search"})
    metering.set_usage(subject, vcpu=1, memory_mib=1024, storage_gib=1, at=utc(2025, 1, 1, 12))
    metering.set_usage(subject, storage_gib=1, suspended=True, at=utc(2025, 1, 3, 12))
    metering.set_usage(subject, at=utc(2025, 1, 4, 12))
    used(member, utc(2025, 1, 9), utc(2025, 1, 9, 1), name="short", vcpu=2)
    return subject


def test_usage_is_split_by_day_workspace_user_and_label(rest, owner, admin, january):
    call = rest(owner)

    def by(grouping):
        groups = call("get", f"/usage/breakdown?by={grouping}&label=project&start=2025-01-01&end=2025-02-01").json()
        return {group["name"]: group["vcpu_seconds"] / 3600 for group in groups["items"] if group["vcpu_seconds"]}

    assert by("day") == {"2025-01-01": 12, "2025-01-02": 24, "2025-01-03": 12, "2025-01-09": 2}
    assert by("workspace") == {january.name: 48, "short": 2}
    assert by("user") == {"owner@example.com": 48, "member@example.com": 2}
    assert by("label") == {"search": 48, "(none)": 2}
    assert call("get", "/usage?workspace=short").json()["cost"] == 0.1
    assert refusal(rest(admin)("get", "/usage?workspace=short"), 404)["code"] == "not_found"
    assert refusal(call("get", "/usage?team=all"), 403)["code"] == "forbidden"


def test_the_usage_page_shows_what_suspending_saved(browsing, member, january):
    page = browsing(member).get("/usage/?month=2025-01")
    assert page.context["total"]["saved"] == 24 * Decimal("0.066")
    assert all(text in page.text for text in ("$1.58", "&lt;b&gt;long", "search", "member@example.com"))
    assert "<b>long" not in page.text


@pytest.mark.parametrize("query", ["month=soon", "month=0001-01", "month=2025-13", "by=colour", "label=%00"])
def test_a_bad_address_is_refused(browsing, owner, query):
    assert browsing(owner).get(f"/usage/?{query}").status_code == 422


def test_pages_show_nothing_of_another_team(browsing, owner, admin):
    used(admin, utc(2025, 1, 1), utc(2025, 1, 2), name="theirs", labels={"hush": "x"}, vcpu=1)
    [invoice] = invoices.close(admin)
    budget = budgets.create(admin, admin.team, amount=Decimal(1), grace_s=0)
    client = browsing(owner)
    for path in (*(f"/invoices/{invoice.id}/{end}" for end in ("", "csv/", "json/")), f"/usage/budgets/{budget.id}/"):
        assert (client.get(path).status_code, browsing(admin).get(path).status_code) == (404, 200)
    for path in ("/usage/?month=2025-01", "/usage/export/?month=2025-01&by=team", "/usage/budgets/", "/invoices/"):
        text = client.get(path).text
        assert not any(word in text for word in ("theirs", "hush", "Operators", invoice.number))
