import base64
import hmac
import json
import threading
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address, ip_network

import pytest
from django.utils import timezone

from accounts import keys
from billing import alerts, budgets, periods, quota, webhooks
from billing.models import Alert, Budget
from billing.subjects import Claim
from common.errors import Conflict, Forbidden, Invalid
from tests.billing import refusal, subject_of, used

LOOPBACK = [ip_network("127.0.0.1/32")]


def spend(caller, dollars, **facts):
    """In the month's first second."""
    start = periods.midnight(periods.this_month())
    used(caller, start, start + timedelta(seconds=1), vcpu=dollars * 72_000, **facts)
    budgets.check_all()


def budget_of(caller, dollars, **values):
    return budgets.create(caller, caller.team, amount=Decimal(dollars), **{"grace_s": 0} | values)


@pytest.fixture
def receiver(settings):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.send_header("Location", server.url)
            self.end_headers()

    settings.ROOST_WEBHOOK_NETWORKS = LOOPBACK
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_each_threshold_alerts_once_by_email_and_signed_webhook(owner, member, receiver, settings, mailoutbox):
    settings.ROOST_SENDS_EMAIL = True
    budget = budget_of(owner, 10, alert_percents=[50], webhook_url=receiver.url)
    for dollars in (4, 1, 1, 4, 1):
        spend(owner, dollars)
        for alert in alerts.due() * 2:
            alerts.deliver(alert)
    assert [(mail.to, mail.subject) for mail in mailoutbox] == [
        ([owner.user.email], f"[Roost] Budget of team Acme: {percent}% spent") for percent in (50, 100)
    ]
    assert "$10.00 of $10.00" in mailoutbox[1].body
    assert [json.loads(body)["type"] for _, body in receiver.posts] == ["budget.warning", "budget.reached"]
    for headers, body in receiver.posts:
        signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.".encode() + body
        digest = hmac.digest(base64.b64decode(budget.webhook_secret[6:]), signed, "sha256")
        assert headers["Webhook-Signature"] == f"v1,{base64.b64encode(digest).decode()}"


@pytest.mark.parametrize("status", [500, 307])
def test_a_failed_webhook_is_tried_again_and_a_redirect_is_not_followed(owner, receiver, status):
    budget_of(owner, 0, webhook_url=receiver.url)
    receiver.status = status
    alerts.deliver(*alerts.due())
    assert (Alert.objects.get().error, alerts.due()) == (f"The webhook answered {status}.", [])
    receiver.status = 200
    Alert.objects.exclude(due_at=None).update(due_at=timezone.now())
    alerts.deliver(*alerts.due())
    assert Alert.objects.get().posted_at
    assert len(receiver.posts) == 2


def test_an_internal_target_is_refused_when_set_and_again_when_sent(owner, receiver, settings):
    budget_of(owner, 0, webhook_url=receiver.url)
    settings.ROOST_WEBHOOK_NETWORKS = []
    for url in (receiver.url, receiver.url.replace("127.0.0.1", "localhost")):
        with pytest.raises(Invalid, match="internal address"):
            budget_of(owner, 1, webhook_url=url)
    alerts.deliver(*alerts.due())
    assert "internal address" in Alert.objects.get().error
    assert receiver.posts == []


def test_only_public_addresses_and_the_operators_networks_are_permitted(settings):
    settings.ROOST_WEBHOOK_NETWORKS = [ip_network("10.1.0.0/16")]
    addresses = ["8.8.8.8", "10.1.2.3", "10.2.0.1", "169.254.169.254", "::1", "::ffff:127.0.0.1", "0.0.0.0"]
    assert [each for each in addresses if webhooks.permitted(ip_address(each))] == ["8.8.8.8", "10.1.2.3"]


def test_the_cap_refuses_at_once_and_suspends_after_the_grace_period(owner):
    budget = budget_of(owner, 1, grace_s=600)
    spend(owner, 1)
    with pytest.raises(Conflict, match="Nothing has been deleted"):
        quota.reserve(subject_of(owner), Claim(vcpu=1))
    assert budgets.capped() == (set(), set())
    budgets.change(owner, budget, grace_s=0)
    assert budgets.capped() == ({owner.team.id}, set())
    budgets.change(owner, budget, amount=Decimal(2))
    quota.reserve(subject_of(owner), Claim(vcpu=1))


def test_a_new_month_lifts_the_cap(owner, monkeypatch):
    budget_of(owner, 1)
    spend(owner, 1)
    next_month = periods.span(periods.this_month())[1]
    monkeypatch.setattr(periods, "now", lambda: next_month)
    budgets.check_all()
    assert Budget.objects.get().state == "ok"


def test_a_keys_budget_holds_only_that_key(owner):
    key, _ = keys.create(owner, "harness")
    budget_of(owner, 2, key_id=key.id)
    spend(owner, 5)
    assert budgets.capped() == (set(), set())
    spend(owner, 2, key=key)
    assert budgets.capped() == (set(), {key.id})
    quota.reserve(subject_of(owner), Claim(vcpu=1))
    with pytest.raises(Conflict, match="key harness"):
        quota.reserve(subject_of(owner, key_id=key.id), Claim(vcpu=1))


def test_a_team_cannot_undo_an_admins_budget(rest, admin, owner, member):
    made = rest(admin)("post", f"/admin/teams/{owner.team.id}/budgets", amount="5").json()
    call = rest(owner)
    assert refusal(call("patch", f"/budgets/{made['id']}", amount="500"), 403)["code"] == "budget_locked"
    assert refusal(call("delete", f"/budgets/{made['id']}"), 403)["code"] == "budget_locked"
    assert call("get", f"/budgets/{made['id']}").json()["webhook_secret"] is None
    with pytest.raises(Forbidden):
        budget_of(member, 1)


def test_the_budget_form_keeps_what_was_typed_and_names_the_fault(browsing, owner, member, receiver):
    client, good = browsing(owner), {"amount": "12.5", "grace_s": 60, "alert_percents": "25, 75"}
    for name, value in [("amount", "-1"), ("alert_percents", "50,200"), ("grace_s", -1), ("webhook_url", "hook")]:
        form = client.post("/usage/budgets/", good | {name: value}).context["form"]
        assert (list(form.errors), form[name].value()) == ([name], str(value))
    client.post("/usage/budgets/", good | {"webhook_url": receiver.url})
    budget = Budget.objects.get()
    assert (budget.amount, budget.alert_percents) == (Decimal("12.5"), [25, 75])
    path = f"/usage/budgets/{budget.id}/"
    assert budget.webhook_secret in client.get(path).text
    assert not any(secret in browsing(member).get(path).text for secret in (budget.webhook_secret, receiver.url))
    client.post(path, good | {"amount": "3"})
    assert "$3.00" in client.get("/usage/budgets/").text
    assert browsing(member).post(f"{path}delete/").status_code == 403
    client.post(f"{path}delete/")
    assert not Budget.objects.exists()
