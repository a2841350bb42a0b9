"""An admin and a member, each in Chromium."""

import csv
import json
from decimal import Decimal

from playwright.sync_api import expect

PROMOTE_AND_USE = """
    from datetime import timedelta
    from accounts.models import User
    from billing import periods
    from billing.models import Interval
    from uuid import uuid4

    User.objects.filter(email={admin!r}).update(is_staff=True)
    start = periods.midnight(periods.previous_month(periods.this_month()))
    Interval.objects.create(
        team_id={team!r}, kind="workspace", subject_id=uuid4(), name="last-month", vcpu=2, memory_mib=2048,
        storage_gib=10, started_at=start, ended_at=start + timedelta(hours=100),
    )
"""


def sign_in(page, stack, person, path):
    page.context.clear_cookies()
    page.goto(f"{stack.url}{path}")
    page.get_by_label("Email").fill(person.email)
    page.get_by_label("Password").fill(person.password)
    page.get_by_role("button", name="Sign in").click()


def test_an_admin_sets_a_quota_and_a_member_meets_it_and_downloads_an_invoice(stack, new_team, make_workspace, page):
    admin, member = new_team(), new_team("member")
    stack.python(PROMOTE_AND_USE.format(admin=admin.email, team=member.team_id))
    make_workspace(member.api)

    sign_in(page, stack, admin, f"/admin/teams/{member.team_id}/change/")
    page.get_by_role("link", name="Set limits").click()
    page.get_by_label("Running workspaces").fill("1")
    page.get_by_role("button", name="Set limits").click()
    page.get_by_label("Admin", exact=True).get_by_role("link", name="Invoices").click()
    page.get_by_role("link", name="Close").click()
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_text("New invoices")).to_be_visible()

    sign_in(page, stack, member, "/workspaces/new/")
    expect(page.get_by_role("main")).to_contain_text("$0.068")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text("limit on running workspaces is 1, with 1 in use")).to_be_visible(timeout=60_000)

    page.get_by_role("link", name="Invoices").click()
    page.get_by_role("link", name="INV-").click()
    expect(page.get_by_role("article")).to_contain_text("$13.42")
    files = {}
    for kind in ("CSV", "JSON"):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).click()
        files[kind] = download.value.path().read_text()
    amounts = {line["kind"]: line["amount"] for line in csv.DictReader(files["CSV"].splitlines())}
    assert amounts == {"cpu": "10.00", "memory": "3.20", "storage": "0.22"}
    assert sum(map(Decimal, amounts.values())) == Decimal(json.loads(files["JSON"])["total"])
