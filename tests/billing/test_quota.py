import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection, transaction

from billing import limits, plans, quota, throttle
from billing.models import Plan
from billing.subjects import AMOUNTS, Claim
from common.errors import Conflict, Forbidden
from tests.billing import refusal, subject_of

RACERS = 20


def race_for_the_last_slot(admin, owner, monkeypatch, patience_s):
    """How many win. Each racer, having counted, waits for the others to count too, if they can."""
    plans.set_limits(admin, owner.team.id, running_workspaces=1)
    ready, counted, count = threading.Barrier(RACERS), threading.Barrier(RACERS), quota.in_use

    def count_and_linger(team_id):
        use = count(team_id)
        with suppress(threading.BrokenBarrierError):
            counted.wait(patience_s)
        return use

    def racer(_):
        try:
            with transaction.atomic():
                ready.wait(60)
                quota.reserve(subject_of(owner), Claim(running_workspaces=1))
            return True
        except Conflict:
            return False
        finally:
            connection.close()

    monkeypatch.setattr(quota, "in_use", count_and_linger)
    with ThreadPoolExecutor(RACERS) as pool:
        return sum(pool.map(racer, range(RACERS)))


def test_twenty_racing_for_the_last_slot_give_one_winner(transactional_db, admin, owner, monkeypatch):
    assert race_for_the_last_slot(admin, owner, monkeypatch, patience_s=1) == 1


def test_without_the_lock_all_twenty_win(transactional_db, admin, owner, monkeypatch):
    monkeypatch.setattr(quota, "lock", lambda team_id: None)
    assert race_for_the_last_slot(admin, owner, monkeypatch, patience_s=60) == RACERS


@pytest.mark.parametrize("name", AMOUNTS)
def test_a_refusal_names_the_limit_and_the_use(admin, owner, name):
    plans.set_limits(admin, owner.team.id, **{name: 5})
    first = subject_of(owner)
    quota.reserve(first, Claim(**{name: 4}))
    with pytest.raises(Conflict, match=f"is 5, with 4 in use, and this needs 2 more.*{name}") as refused:
        quota.reserve(subject_of(owner), Claim(**{name: 2}))
    assert refused.value.details == {"quota": name, "limit": 5, "used": 4, "requested": 2}
    quota.reserve(subject_of(admin), Claim(**{name: 2}))
    quota.release(first.id)
    quota.reserve(subject_of(owner), Claim(**{name: 5}))


def test_a_limit_below_present_use_takes_nothing_away_and_refuses_more(rest, admin, owner):
    held = subject_of(owner)
    with transaction.atomic():
        quota.reserve(held, Claim(vcpu=8))
    reply = rest(admin)("patch", f"/admin/teams/{owner.team.id}/limits", vcpu=2).json()
    assert (reply["exceeded"], reply["in_use"]["vcpu"]) == (["vcpu"], 8)
    with transaction.atomic():
        quota.reserve(held, Claim(vcpu=6))
        with pytest.raises(Conflict):
            quota.reserve(held, Claim(vcpu=7))


def test_overrides_lift_and_fall_back_to_the_plan(admin, owner):
    plans.set_limits(admin, owner.team.id, vcpu=None, volumes=1)
    plans.save(admin, Plan.objects.get(is_default=True).id, vcpu=3, volumes=3, workspaces=3)
    allowed = limits.of(owner.team.id)
    assert (allowed.vcpu, allowed.volumes, allowed.workspaces) == (None, 1, 3)
    plans.set_limits(admin, owner.team.id, inherit=["vcpu"])
    assert limits.of(owner.team.id).vcpu == 3


def test_a_plan_can_rule_out_a_runtime(admin, owner):
    plans.set_limits(admin, owner.team.id, runtimes=["gvisor"])
    quota.reserve(subject_of(owner), Claim(workspaces=1, runtime="gvisor"))
    with pytest.raises(Forbidden, match="It allows: gvisor"):
        quota.reserve(subject_of(owner), Claim(workspaces=1, runtime="container"))


def test_bad_limits_are_refused_by_name(rest, admin, owner):
    call, before = rest(admin), limits.of(owner.team.id)
    for name, value in [("vcpu", -1), ("vcpu", 1.5), ("vcpu", 2**31), ("vpcu", 1), ("runtimes", ["docker"])]:
        assert name in refusal(call("patch", f"/admin/teams/{owner.team.id}/limits", **{name: value}), 422)["message"]
    assert limits.of(owner.team.id) == before


def test_requests_beyond_the_rate_are_told_when_to_come_back(rest, admin, owner):
    plans.set_limits(admin, owner.team.id, requests_per_minute=1)
    call = rest(owner)
    assert call("get", "/limits").status_code == 200
    refused = call("get", "/limits")
    assert refusal(refused, 429)["code"] == "rate_limited"
    assert 0 < int(refused["Retry-After"]) <= 60
    assert rest(admin)("get", "/limits").status_code == 200


def test_the_request_allowance_refills_evenly():
    bucket = throttle.Bucket(per_minute=2)
    assert [bucket.take(now) for now in (0, 0, 0, 15, 30, 30)] == [0, 0, 30, 15, 0, 30]
