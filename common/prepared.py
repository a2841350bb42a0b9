"""Queries that nearly every request makes. Building their SQL and planning it would cost several times the lookup."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.query import ModelIterable

M = TypeVar("M", bound=Model)


class _Parameter(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, *_: Any) -> tuple[str, list[Any]]:  # type: ignore[override]
        return "%s", [self]


class Prepared(Generic[M]):
    """Decorates a function that returns a queryset, which can then be asked for one row.

    The function runs once, with placeholders for its arguments, so it may only compare columns with them. The real
    ones go to PostgreSQL as they are: ids and text.
    """

    def __init__(self, build: Callable[..., QuerySet[M]]) -> None:
        self._build = build

    @cached_property
    def _compiled(self) -> tuple[Any, str, tuple[Any, ...]]:
        rows = self._build(*map(_Parameter, range(len(signature(self._build).parameters))))[:1]
        compiler = rows.query.get_compiler(connection=connection)
        return compiler, *compiler.as_sql()

    def get(self, *values: object) -> M:
        if (row := self.first(*values)) is None:
            raise self._compiled[0].query.model.DoesNotExist
        return row

    def first(self, *values: object) -> M | None:
        compiler, sql, parameters = self._compiled
        bound = [values[each.position] if isinstance(each, _Parameter) else each for each in parameters]
        connection.validate_no_broken_transaction()
        connection.ensure_connection()
        # Django's own cursors put the values into the text, and so cannot prepare.
        with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
            found = cursor.execute(sql, bound, prepare=True).fetchall()
        answered = copy(compiler)
        answered.execute_sql = lambda **_: [found]
        query = SimpleNamespace(get_compiler=lambda **_: answered)
        rows: Any = SimpleNamespace(db=DEFAULT_DB_ALIAS, query=query, _known_related_objects={})
        return next(iter(ModelIterable(rows)), None)
