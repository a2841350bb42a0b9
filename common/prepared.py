"""Prepared statements for the queries that nearly every request makes.

Building their SQL and planning it each time would cost several times the lookup itself.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Field, QuerySet

R = TypeVar("R")


class _Parameter(Expression):
    def __init__(self, number: int) -> None:
        super().__init__(Field())
        self.number = number

    def as_sql(self, *_: Any) -> tuple[str, list[Any]]:  # type: ignore[override]
        return f"${self.number}", []


class Prepared(Generic[R]):
    """Decorates a function that returns a queryset of models or of `values`, which can then be asked for its rows.

    The function runs once, with placeholders for its arguments, so it may only compare columns with them. The real
    ones go to PostgreSQL as they are: ids, times and text.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, R]]) -> None:
        self._build = build

    def get(self, *values: object) -> R:
        if (row := self.first(*values)) is None:
            raise self._one.rows.model.DoesNotExist
        return row

    def first(self, *values: object) -> R | None:
        return next(self._one.run(values), None)

    def all(self, *values: object) -> list[R]:
        return list(self._every.run(values))

    @cached_property
    def _one(self) -> "_Statement":
        return _Statement(self._queryset()[:1])

    @cached_property
    def _every(self) -> "_Statement":
        return _Statement(self._queryset())

    def _queryset(self) -> QuerySet[Any, R]:
        return self._build(*(_Parameter(index + 1) for index in range(len(signature(self._build).parameters))))


class _Statement:
    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self._compiler = compiler = rows.query.get_compiler(connection=connection)
        # Constants go into the text, or a plan for any values could use no partial index.
        self._sql = connection.ops.compose_sql(*compiler.as_sql())  # type: ignore[attr-defined]
        converters = compiler.get_converters([column for column, *_ in compiler.select[: compiler.col_count]])
        compiler.get_converters = lambda _: converters

    def run(self, values: tuple[object, ...]) -> Iterator[Any]:
        connection.validate_no_broken_transaction()
        connection.ensure_connection()
        # Django's own cursors put the values into the text, and so cannot prepare.
        with connection.wrap_database_errors, psycopg.RawCursor(connection.connection) as cursor:
            found = cursor.execute(self._sql, values, prepare=True).fetchall()
        answered, query = copy(self._compiler), copy(self.rows.query)
        answered.execute_sql = lambda *_, **__: [found]
        query.get_compiler = lambda *_, **__: answered
        rows = SimpleNamespace(db=DEFAULT_DB_ALIAS, query=query, _known_related_objects={})
        return iter(self.rows._iterable_class(rows))
