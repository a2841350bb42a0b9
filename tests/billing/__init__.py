"""Helpers for the billing tests."""

from datetime import UTC, datetime
from uuid import uuid4

from billing.models import Interval
from billing.subjects import Subject


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def subject_of(caller, name="box", **facts):
    return Subject("workspace", uuid4(), name, caller.team.id, caller.user.id, **facts)


def used(caller, started_at, ended_at, name="box", **facts):
    """Put one interval on the meter."""
    return Interval.objects.create(
        team=caller.team,
        user=caller.user,
        kind="workspace",
        subject_id=uuid4(),
        name=name,
        started_at=started_at,
        ended_at=ended_at,
        **facts,
    )


def refusal(response, status):
    assert response.status_code == status, response.content
    return response.json()
