"""Finding the row that a request names."""

from typing import Any, TypeVar

from django.db.models import Manager, Model, QuerySet

from common.errors import NotFound

M = TypeVar("M", bound=Model)


def found(rows: Manager[M] | QuerySet[M], noun: str, **conditions: Any) -> M:
    row = rows.filter(**conditions).first()
    if row is None:
        raise NotFound(f"There is no such {noun}.")
    return row
