"""Monthly caps for a team or one of its keys."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from accounts.models import Team
from billing import periods, usage, webhooks
from billing.locks import lock_named
from billing.models import Alert, Budget
from billing.money import dollars, plain, rounded
from common.errors import Conflict, Forbidden
from common.lookup import found
from common.prepared import Prepared
from common.sweeps import guarded

MAX_BUDGETS_PER_TEAM = 1000


def reached(since: datetime | None = None) -> QuerySet[Budget]:
    """Return the budgets that were spent since `since`, by default this month.

    A mark from an earlier month does not count, so the first of the month lifts every cap by itself.
    """
    return Budget.objects.filter(reached_at__gte=since or periods.midnight(periods.this_month()))


@Prepared
def _reached_by(team_id: UUID, key_id: UUID | None, since: datetime) -> QuerySet[Budget]:
    return reached(since).filter(Q(key=None) | Q(key=key_id), team_id=team_id)


def exhausted(team_id: UUID, key_id: UUID | None) -> Budget | None:
    return _reached_by.first(team_id, key_id, periods.midnight(periods.this_month()))


def refuse_if_spent(team_id: UUID, key_id: UUID | None) -> None:
    if budget := exhausted(team_id, key_id):
        raise Conflict(
            f"{budget} ({dollars(budget.amount)} a month) is spent. Nothing has been deleted. "
            f"Ask {'a Roost admin' if budget.locked else 'a team owner'} to raise it, or wait for next month.",
            code="budget_exceeded",
            budget=str(budget.id),
        )


def capped() -> tuple[set[UUID], set[UUID]]:
    """The teams and the keys whose grace period is over, and whose work must be put to sleep."""
    over = [budget for budget in reached() if budget.state == "capped"]
    return {b.team_id for b in over if not b.key_id}, {b.key_id for b in over if b.key_id}


def visible(caller: Caller) -> QuerySet[Budget]:
    caller.require("read")
    return caller.team.budgets.select_related("key", "team")


def spending(team_id: UUID) -> defaultdict[UUID | None, Decimal]:
    """Return this month's spending by key. The whole team's is under None."""
    tallies = usage.grouped(usage.Query(*periods.span(periods.this_month()), team_id=team_id), "key")
    spent: defaultdict[UUID | None, Decimal] = defaultdict(Decimal, {UUID(t.id): t.cost for t in tallies if t.id})
    spent[None] = sum((tally.cost for tally in tallies), Decimal(0))
    return spent


def create(caller: Caller, team: Team, *, key_id: UUID | None = None, **values: Any) -> Budget:
    budget = Budget(team=team)
    _validate(caller, budget, values)
    with transaction.atomic():
        _lock(team.id)
        if team.budgets.count() >= MAX_BUDGETS_PER_TEAM:
            raise Conflict(f"This team has {MAX_BUDGETS_PER_TEAM} budgets. Remove some.", code="too_many_budgets")
        budget.key = found(team.keys, "key in this team", pk=key_id) if key_id else None
        return _save(caller, budget, "budget.create", values)


def change(caller: Caller, budget: Budget, **values: Any) -> Budget:
    """Change a budget. Raising a spent budget lifts its cap at once."""
    _validate(caller, budget, values)
    with transaction.atomic():
        return _save(caller, _locked(caller, budget), "budget.change", values)


@transaction.atomic
def delete(caller: Caller, budget: Budget) -> None:
    budget = _locked(caller, budget)
    audit.record(caller, "budget.delete", str(budget), team=budget.team)
    budget.delete()


def may_change(caller: Caller, budget: Budget) -> bool:
    return caller.is_admin or (budget.team_id == caller.team.id and "manage" in caller.scopes and not budget.locked)


def _require_may_change(caller: Caller, budget: Budget) -> None:
    if not may_change(caller, budget):
        caller.require("manage")
        raise Forbidden("A Roost admin set this budget, and only an admin can change it.", code="budget_locked")


def _validate(caller: Caller, budget: Budget, values: dict[str, Any]) -> None:
    """Check the caller's rights and the webhook. Call this before locking, since a DNS lookup can take seconds."""
    _require_may_change(caller, budget)
    if values.get("locked"):
        caller.require("admin")
    if (url := values.get("webhook_url")) and url != budget.webhook_url:
        webhooks.addresses_of(url)


def _lock(team_id: UUID) -> None:
    # Not the team's own lock: adding up a busy month must not hold up its creates.
    lock_named(f"budgets {team_id}")


def _locked(caller: Caller, budget: Budget) -> Budget:
    _lock(budget.team_id)
    budget = found(Budget.objects, "budget", pk=budget.pk)
    _require_may_change(caller, budget)
    return budget


def _save(caller: Caller, budget: Budget, action: str, values: dict[str, Any]) -> Budget:
    for name, value in values.items():
        setattr(budget, name, value)
    budget.save()
    # A webhook's URL is often its own password, so it stays out of the trail.
    facts = {"amount": plain(budget.amount), "grace_s": budget.grace_s, "locked": budget.locked}
    audit.record(caller, action, str(budget), team=budget.team, **facts)
    _evaluate(budget, spending(budget.team_id)[budget.key_id])
    return budget


def check_all() -> None:
    """Compare every budget with this month's spending. This costs one sum for each team that has budgets."""
    for team_id in set(Budget.objects.values_list("team_id", flat=True)):
        with guarded(f"the budgets of team {team_id}"), transaction.atomic():
            _lock(team_id)
            spent = spending(team_id)
            for budget in Budget.objects.filter(team_id=team_id):
                with guarded(budget), transaction.atomic():
                    _evaluate(budget, spent[budget.key_id])


def _evaluate(budget: Budget, spent: Decimal) -> None:
    """Set or lift the cap, and queue an alert for the highest threshold crossed."""
    is_spent = spent >= budget.amount
    if is_spent != (budget.state != "ok"):
        budget.reached_at = timezone.now() if is_spent else None
        budget.save(update_fields=["reached_at"])
        if is_spent:
            audit.record(None, "budget.reached", str(budget), team=budget.team, spent=plain(rounded(spent, 6)))
    if crossed := [percent for percent in (*budget.alert_percents, 100) if spent * 100 >= budget.amount * percent]:
        Alert.objects.get_or_create(
            budget=budget,
            month=periods.this_month(),
            amount=budget.amount,
            percent=max(crossed),
            defaults={"spent": rounded(spent, 6)},
        )
