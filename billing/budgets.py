"""Monthly caps for a team or one of its keys."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from billing import periods
from billing.models import Budget
from billing.money import dollars
from common.errors import Conflict


def reached() -> QuerySet[Budget]:
    """A mark from an earlier month does not count, so the first of the month lifts every cap by itself."""
    return Budget.objects.filter(reached_at__gte=periods.midnight(periods.month_of(periods.now())))


def refuse_if_spent(team_id: UUID, key_id: UUID | None) -> None:
    if budget := reached().filter(Q(key=None) | Q(key=key_id), team_id=team_id).first():
        raise Conflict(
            f"{budget} ({dollars(budget.amount)} a month) is spent. Nothing has been deleted. "
            f"Ask {'a Roost admin' if budget.locked else 'a team owner'} to raise it, or wait for next month.",
            code="budget_exceeded",
            budget=str(budget.id),
        )


def capped() -> tuple[set[UUID], set[UUID]]:
    """The teams and the keys whose grace period is over, and whose work must be put to sleep."""
    now = timezone.now()
    over = [b for b in reached() if b.reached_at and b.reached_at + timedelta(seconds=b.grace_s) <= now]
    return {b.team_id for b in over if not b.key_id}, {b.key_id for b in over if b.key_id}
