"""The log of connections, as the proxy counts them."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from networking.models import Connection

MAX_LINES = 500
"""For each workspace, of allowed and of refused destinations each, so that neither can push the other out."""

# The ORM's upsert can replace a value, but not add to it.
_ADD = """
    INSERT INTO networking_connection AS line
        (workspace_id, host, port, protocol, reason, allowed, count, first_at, last_at)
    VALUES (%(id)s, %(host)s, %(port)s, %(protocol)s, %(reason)s, %(allowed)s, %(count)s,
        to_timestamp(%(at)s), to_timestamp(%(at)s))
    ON CONFLICT ON CONSTRAINT one_line_per_outcome
    DO UPDATE SET count = line.count + excluded.count, last_at = excluded.last_at
"""


def of(workspace_id: UUID) -> QuerySet[Connection]:
    return Connection.objects.filter(workspace_id=workspace_id, last_at__gte=timezone.now() - _retention())


@transaction.atomic
def record(lines: list[dict[str, Any]]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(_ADD, lines)
    rank = Window(RowNumber(), partition_by=[F("workspace_id"), F("allowed")], order_by="-last_at")
    ranked = Connection.objects.filter(workspace_id__in={line["id"] for line in lines}).annotate(rank=rank)
    Connection.objects.filter(pk__in=ranked.filter(rank__gt=MAX_LINES).values("pk")).delete()


def expire() -> None:
    Connection.objects.filter(last_at__lt=timezone.now() - _retention()).delete()


def forget(workspace_id: UUID) -> None:
    Connection.objects.filter(workspace_id=workspace_id).delete()


def _retention() -> timedelta:
    return timedelta(days=settings.CONNECTION_LOG_DAYS)
