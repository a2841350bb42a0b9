"""Changing plans, a team's limits and the isolation policy. A lower limit stops nothing that is already held."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from billing import limits, throttle
from billing.locks import lock, lock_named
from billing.models import Account, IsolationPolicy, Plan
from common.errors import Conflict, Invalid
from common.lookup import found


@transaction.atomic
def save(caller: Caller, plan_id: int | None, **changes: Any) -> Plan:
    """Change a plan, or create one if there is no id."""
    caller.require("admin")
    lock_named("plans")
    plan = Plan() if plan_id is None else found(Plan.objects, "plan", pk=plan_id)
    changes = {name: value for name, value in changes.items() if getattr(plan, name) != value}
    others = Plan.objects.exclude(pk=plan.pk)
    if "name" in changes and others.filter(name__iexact=changes["name"]).exists():
        raise Conflict("name: another plan has this name.", code="name_taken")
    if changes.get("is_default") is False:
        raise Conflict("is_default: new teams need a plan. Make another plan the default instead.", code="plan_in_use")
    if changes.get("is_default"):
        others.update(is_default=False)
    for name, value in changes.items():
        setattr(plan, name, value)
    plan.save()
    audit.record_global(caller, "plan.create" if plan_id is None else "plan.change", plan.name, **changes)
    transaction.on_commit(throttle.forget_limits)
    return plan


@transaction.atomic
def delete(caller: Caller, plan_id: int) -> None:
    caller.require("admin")
    lock_named("plans")
    plan = found(Plan.objects, "plan", pk=plan_id)
    if plan.is_default or plan.accounts.exists():
        raise Conflict("This plan is the default, or has teams on it. Choose another for them.", code="plan_in_use")
    audit.record_global(caller, "plan.delete", plan.name)
    plan.delete()


@transaction.atomic
def set_limits(
    caller: Caller, team_id: UUID, *, plan: str | None = None, inherit: Collection[str] = (), **overrides: Any
) -> Account:
    """Change a team's plan, or its own limits.

    An override of None lifts that limit. The limits named in `inherit` follow the plan again.
    """
    caller.require("admin")
    if both := overrides.keys() & inherit:
        raise Invalid(f"inherit: {', '.join(sorted(both))} cannot be both set and inherited.")
    lock(team_id)
    account = found(Account.objects.select_related("plan", "team"), "team", pk=team_id)
    before = limits.in_force(account)
    if plan is not None:
        lock_named("plans")
        account.plan = found(Plan.objects, "plan", name__iexact=plan)
    account.overrides = {name: value for name, value in (account.overrides | overrides).items() if name not in inherit}
    account.save()
    was, now = vars(before), vars(limits.in_force(account))
    changed = {name: {"from": was[name], "to": now[name]} for name in limits.NAMES if was[name] != now[name]}
    audit.record(caller, "limits.change", account.team.name, team=account.team, plan=account.plan.name, **changed)
    transaction.on_commit(throttle.forget_limits)
    return account


@transaction.atomic
def forbid_isolations(caller: Caller, forbidden: Collection[str]) -> IsolationPolicy:
    caller.require("admin")
    policy = IsolationPolicy(id=1, forbidden=sorted(set(forbidden)))
    policy.save()
    audit.record_global(caller, "isolation_policy.change", str(policy), forbidden=policy.forbidden)
    return policy
