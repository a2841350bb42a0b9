"""Billing time: whole seconds and calendar months, in UTC."""

from datetime import UTC, date, datetime, timedelta

from django.utils import timezone


def now() -> datetime:
    return timezone.now().replace(microsecond=0)


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def month_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date().replace(day=1)


def this_month() -> date:
    return month_of(now())


def previous_month(month: date) -> date:
    return (month - timedelta(days=1)).replace(day=1)


def next_month(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


def span(month: date) -> tuple[datetime, datetime]:
    """The month's first second, and the first second after it."""
    return midnight(month), midnight(next_month(month))
