"""The one check that every way of using more goes through."""

from uuid import UUID

from django.db.models import Sum

from billing import budgets, limits
from billing.locks import lock
from billing.models import Reservation
from billing.subjects import AMOUNTS, Claim, Subject
from common.errors import Conflict, Forbidden
from common.prepared import Prepared

__all__ = ["Claim", "Subject", "in_use", "lock", "release", "reserve"]

_held = Prepared(lambda subject_id: Reservation.objects.filter(pk=subject_id, released=False).values(*AMOUNTS))


def reserve(subject: Subject, claim: Claim) -> None:
    """Replace what `subject` holds with `claim`, or refuse. Call it in the transaction that records the change.

    Only increases are checked, so a team over its limits can always suspend, shrink and delete.
    """
    lock(subject.team_id)
    wanted = {name: getattr(claim, name) for name in AMOUNTS}
    held = _held.first(subject.id)
    if wanted == held:
        return
    more = {name: amount - (held[name] if held else 0) for name, amount in wanted.items()}
    more = {name: amount for name, amount in more.items() if amount > 0}
    if more:
        _check_limits(subject.team_id, claim.runtime, more)
        budgets.refuse_if_spent(subject.team_id, subject.key_id)
    Reservation.objects.bulk_create(
        [Reservation(subject_id=subject.id, team_id=subject.team_id, **wanted)],
        update_conflicts=True,
        unique_fields=["subject_id"],
        update_fields=["released", *AMOUNTS],
    )


def release(subject_id: UUID) -> None:
    """Give back all that a subject holds. The row stays, as the record of which team the subject belonged to."""
    Reservation.objects.filter(pk=subject_id).update(released=True)


def in_use(team_id: UUID) -> dict[str, int]:
    held = Reservation.objects.filter(team_id=team_id, released=False)
    return held.aggregate(**{name: Sum(name, default=0) for name in AMOUNTS})


def _check_limits(team_id: UUID, runtime: str, more: dict[str, int]) -> None:
    allowed = limits.of(team_id)
    if runtime and not allowed.allows_runtime(runtime):
        raise Forbidden(
            f"Your team's plan does not allow the {runtime} runtime. "
            f"It allows: {', '.join(allowed.runtimes or []) or 'none'}.",
            code="runtime_forbidden",
        )
    limited = {name: limit for name in more if (limit := getattr(allowed, name)) is not None}
    if not limited:
        return
    used = in_use(team_id)
    for name, limit in limited.items():
        if used[name] + more[name] > limit:
            raise Conflict(
                f"Your team's limit on {limits.label(name)} is {limit}, with {used[name]} in use, and this needs "
                f"{more[name]} more. Free some, or ask a Roost admin to raise {name}.",
                code="quota_exceeded",
                quota=name,
                limit=limit,
                used=used[name],
                requested=more[name],
            )
