"""The meter. Callers say what a subject holds from now on, in the transaction that changes its state."""

from datetime import datetime

from billing import periods
from billing.locks import lock
from billing.models import Interval, Invoice
from billing.subjects import Subject
from common.prepared import Prepared

_history = Prepared(lambda subject_id: Interval.objects.filter(subject_id=subject_id).order_by("-id"))
_runs = Prepared(lambda subject_id: Interval.objects.filter(subject_id=subject_id, vcpu__gt=0).order_by("-id"))


def set_usage(
    subject: Subject,
    vcpu: int = 0,
    memory_mib: int = 0,
    storage_gib: int = 0,
    suspended: bool = False,
    at: datetime | None = None,
) -> None:
    """Close the subject's open interval and open the next; all zeros opens none. Saying the same twice is harmless.

    `at` backdates the change, for instance to a dead host's last sign of life. It cannot reach behind the subject's
    previous change, nor into a month that has been invoiced.
    """
    last = _history.first(subject.id)
    facts = {
        "team_id": subject.team_id,
        "name": subject.name,
        "labels": subject.labels,
        "user_id": subject.user_id,
        "key_id": subject.key_id,
        "vcpu": vcpu,
        "memory_mib": memory_mib,
        "storage_gib": storage_gib,
        "saved_vcpu": 0,
        "saved_memory_mib": 0,
    }
    if suspended and last and (awake := last if last.vcpu else _runs.first(subject.id)):
        facts |= {"saved_vcpu": awake.vcpu, "saved_memory_mib": max(awake.memory_mib - memory_mib, 0)}
    if last and not last.ended_at and all(getattr(last, name) == value for name, value in facts.items()):
        return

    moment = _backdated(subject, at) if at else periods.now()
    if last:
        moment = max(moment, last.ended_at or last.started_at)  # also holds when the clock is stepped back
        if not last.ended_at:
            Interval.objects.filter(pk=last.pk).update(ended_at=moment)
    if vcpu or memory_mib or storage_gib:
        Interval.objects.create(kind=subject.kind, subject_id=subject.id, started_at=moment, **facts)


def _backdated(subject: Subject, at: datetime) -> datetime:
    at = at.replace(microsecond=0)
    if periods.month_of(at) == periods.month_of(periods.now()):
        return at
    lock(subject.team_id)  # the month may be being closed this moment
    invoice = Invoice.objects.filter(team_id=subject.team_id).order_by("-month").first()
    return max(at, periods.span(invoice.month)[1]) if invoice else at
