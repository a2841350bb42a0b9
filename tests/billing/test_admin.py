import re
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.urls import reverse

from accounts.models import AuditEntry
from billing import budgets, invoices, limits, periods, plans
from billing.models import Account, Plan, Rate
from roost.admin import site
from roost.api import api
from tests.billing import used, utc
from workspaces.models import Host, UnknownFile, Volume, Workspace


@pytest.fixture
def panels(admin, owner):
    """Each panel, with a row of its own."""
    used(owner, utc(2025, 1, 1), utc(2025, 1, 2), vcpu=1)
    invoices.close(admin)
    invoices.add_credit(admin, owner.team, Decimal(1), "Goodwill")
    budgets.create(owner, owner.team, amount=Decimal(1), grace_s=0)
    owned = {"team": owner.team, "name": "box", "host": Host.objects.create(name="one", cpu=2, memory_mib=4096)}
    Workspace.objects.create(cpu=1, memory_mib=128, disk_gib=1, env={"TOKEN": "hunter2"}, **owned)
    Volume.objects.create(size_gib=1, **owned)
    UnknownFile.objects.create(host=owned["host"], kind="disk", name="x", size_bytes=1, modified_at=utc(2025, 1, 1))
    return {panel: model.objects.first() for model, panel in site._registry.items()}


def operate(client, model, name, /, *row, **data):
    return client.post(reverse(f"admin:{model}_do_{name}", args=row), data, follow=True)


def test_every_page_opens_for_an_admin_and_for_nobody_else(browsing, client, admin, owner, panels):
    paths = ["/admin/"]
    for panel, row in panels.items():
        paths += [panel.url(), f"{panel.url()}?q=a", panel.url("change", row.pk)]
        paths += [panel.url(f"do_{name}", *[row.pk] * each.on_row) for name, each in panel.operations.items()]
    as_admin, as_owner = browsing(admin), browsing(owner)
    for path in paths:
        page = as_admin.get(path, follow=True)
        assert page.status_code == 200, path
        assert "hunter2" not in page.text
        assert as_owner.get(path).status_code == as_owner.post(path).status_code == 403
        assert client.get(path).url.startswith(reverse("account_login"))
    assert client.get("/admin/login/").status_code == 404


def test_djangos_own_forms_change_nothing(browsing, admin, panels):
    client = browsing(admin)
    for panel, row in panels.items():
        for path in (panel.url("add"), panel.url("change", row.pk), panel.url("delete", row.pk)):
            assert client.post(path, {"post": "yes"}).status_code == 403, path


def test_every_admin_route_refuses_a_team_owner(rest, owner):
    call, paths = rest(owner), api.get_openapi_schema(path_prefix="/")["paths"]
    bodies = {
        "/admin/teams/{team_id}/budgets": {"amount": 1},
        "/admin/plans": {"name": "Mine"},
        "/admin/rates": {"resource": "cpu", "price": 0},
        "/admin/credits": {"team_id": owner.team.id, "amount": 1, "reason": "Mine"},
        "/admin/isolation-policy": {"forbidden": []},
        "/admin/users/{user_id}": {"is_admin": True},
        "/admin/teams/{team_id}/limits": {"vcpu": None},
        "/admin/plans/{plan_id}": {"vcpu": None},
        "/admin/invoices/{invoice_id}": {"paid": True},
        "/admin/network-lists/{name}": {"entries": ["example.com"]},
        "/admin/pools": {"size": 1},
        "/admin/hosts/{name}/capacity": {"memory_limit_mib": None},
    }
    values = {"plan_id": 1, "rate_id": 1, "action": "stop", "team_id": owner.team.id}
    statuses = {
        (method, route): call(
            method,
            re.sub("{(.*?)}", lambda match: str(values.get(match[1], uuid4())), route.replace("{verb}", "drain")),
            **({} if method == "get" else bodies.get(route, {})),
        ).status_code
        for route in paths
        if route.startswith("/admin/")
        for method in paths[route]
    }
    assert set(statuses.values()) == {403}, statuses


def test_the_limits_form_sets_lifts_and_inherits_and_leaves_a_trail(browsing, admin, owner):
    client, plan = browsing(admin), Plan.objects.get(is_default=True).id
    plans.set_limits(admin, owner.team.id, volumes=1)
    refused = operate(client, "accounts_team", "set_limits", owner.team.id, plan=plan, vcpu="-1")
    assert list(refused.context["form"].errors) == ["vcpu"]
    operate(client, "accounts_team", "set_limits", owner.team.id, plan=plan, vcpu="0", workspaces=" Unlimited")
    assert Account.objects.get(pk=owner.team.id).overrides == {"vcpu": 0, "workspaces": None}
    entry = AuditEntry.objects.latest("id")
    assert (entry.actor, entry.team, entry.details["vcpu"]) == (admin.user.email, owner.team, {"from": 64, "to": 0})


def test_plans_are_made_changed_and_deleted(browsing, admin, owner):
    client, form = browsing(admin), {"name": "Small", "vcpu": 2, "runtimes": ["gvisor"], "network_mode": "none"}
    operate(client, "billing_plan", "add", **form)
    assert "Another plan has this name" in operate(client, "billing_plan", "add", **form | {"name": "small"}).text
    plan = Plan.objects.get(name="Small")
    plans.set_limits(admin, owner.team.id, plan="Small")
    operate(client, "billing_plan", "change", plan.id, **form | {"vcpu": 4})
    assert (limits.of(owner.team.id).vcpu, limits.of(owner.team.id).runtimes) == (4, ["gvisor"])
    assert "has teams on it" in operate(client, "billing_plan", "delete", plan.id).text
    plans.set_limits(admin, owner.team.id, plan="Standard")
    assert "is deleted" in operate(client, "billing_plan", "delete", plan.id).text


def test_the_rate_form_refuses_negative_and_overlapping_prices(browsing, admin):
    client, form = browsing(admin), {"resource": "cpu", "starts_at": f"{periods.now() + timedelta(1):%Y-%m-%dT%H:%M}"}
    assert "cannot be negative" in operate(client, "billing_rate", "add", price="-1", **form).text
    assert "$0.07 per vCPU-hour" in operate(client, "billing_rate", "add", price="0.07", **form).text
    assert "would overlap" in operate(client, "billing_rate", "add", price="0.08", **form).text
    assert "is withdrawn" in operate(client, "billing_rate", "cancel", Rate.objects.first().id).text


def test_an_invoice_is_closed_paid_and_corrected(browsing, admin, owner):
    client = browsing(admin)
    used(owner, utc(2025, 1, 1), utc(2025, 1, 2), vcpu=1)
    assert "New invoices: 1" in operate(client, "billing_invoice", "close").text
    assert "$1.20" in client.get("/admin/").text
    invoice = owner.team.invoices.get()
    operate(client, "billing_invoice", "paid", invoice.id)
    operate(client, "billing_invoice", "add_credit", invoice.id, amount="0.5", reason="Outage")
    assert all(text in browsing(owner).get("/invoices/").text for text in ("Paid", "Outage", "$0.50 left"))
