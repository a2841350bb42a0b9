"""Adding up intervals. Invoices, budgets, charts and the API all get their figures from `_sums`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from django.db import connection
from django.db.models import Func, Q, QuerySet, TextField

from accounts.models import ApiKey, Team, User
from billing import periods, rates
from billing.models import Interval, Resource
from billing.rates import UNITS, PricePeriod

Grouping = Literal["day", "workspace", "user", "key", "label", "team"]
MAX_LABELS = 200

# The database only adds whole numbers; every price is applied in Python, in Decimal.
_SUMS = """
    SELECT price_period.number, {group}, {name},
           sum(vcpu * seconds), sum(memory_mib * seconds), sum(storage_gib * seconds),
           sum(saved_vcpu * seconds), sum(saved_memory_mib * seconds)
    FROM billing_interval
    JOIN unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) WITH ORDINALITY
        AS price_period (since, until, number)
      ON started_at < until AND (ended_at > since OR ended_at IS NULL),
    LATERAL (SELECT date_part('epoch', least(ended_at, until) - greatest(started_at, since))::bigint) AS t (seconds)
    WHERE started_at < %(end)s AND (ended_at > %(start)s OR ended_at IS NULL) {conditions}
    GROUP BY 1, 2
    ORDER BY 1
"""
_GROUPS = {
    "workspace": "subject_id::text",
    "user": "user_id::text",
    "key": "key_id::text",
    "team": "team_id::text",
    "label": "labels ->> %(label)s",
}


@dataclass(frozen=True)
class Query:
    """Usage from `start` up to `end` or now, whichever is earlier. Each id that is given narrows it."""

    start: datetime
    end: datetime
    team_id: UUID | None = None
    subject_id: UUID | None = None
    key_id: UUID | None = None

    @property
    def ids(self) -> dict[str, UUID]:
        return {column: value for column in ("team_id", "subject_id", "key_id") if (value := getattr(self, column))}


@dataclass
class Tally:
    """Metered amounts by resource and price. They stay whole numbers until someone asks for a cost."""

    id: str | None = None
    name: str = ""
    used: defaultdict[tuple[str, Decimal], int] = field(default_factory=lambda: defaultdict(int))
    avoided: defaultdict[tuple[str, Decimal], int] = field(default_factory=lambda: defaultdict(int))

    def add(self, period: PricePeriod, sums: list[Decimal]) -> None:
        for amounts, part in ((self.used, sums[:3]), (self.avoided, sums[3:])):
            for resource, amount in zip(UNITS, part, strict=False):
                if amount:
                    amounts[resource, period.prices[resource]] += int(amount)

    def metered(self, resource: str) -> int:
        return sum(amount for (name, _), amount in self.used.items() if name == resource)

    def cost_of(self, resource: str) -> Decimal:
        return _cost({key: amount for key, amount in self.used.items() if key[0] == resource})

    @property
    def cost(self) -> Decimal:
        return _cost(self.used)

    @property
    def saved(self) -> Decimal:
        """What the time spent suspended would have cost in CPU and memory."""
        return _cost(self.avoided)

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "vcpu_seconds": self.metered(Resource.CPU),
            "memory_mib_seconds": self.metered(Resource.MEMORY),
            "storage_gib_seconds": self.metered(Resource.STORAGE),
            **{f"{resource}_cost": self.cost_of(resource) for resource in Resource.values},
            "cost": self.cost,
            "saved": self.saved,
        }


def total(query: Query) -> Tally:
    tally = Tally()
    for period, _, _, sums in _sums(query):
        tally.add(period, sums)
    return tally


def grouped(query: Query, by: Grouping, label: str = "") -> list[Tally]:
    """Add up usage by group. Days come in order, empty ones included; other groups come dearest first."""
    if by == "day":
        return _days(query)
    tallies: dict[str | None, Tally] = {}
    for period, group, name, sums in _sums(query, by=by, label=label):
        tally = tallies.setdefault(group, Tally(group))
        tally.name = name or group or "(none)"
        tally.add(period, sums)
    if by in _NAMES:
        model, attribute = _NAMES[by]
        for key, name in model.objects.filter(pk__in=tallies.keys() - {None}).values_list("pk", attribute):
            tallies[str(key)].name = name
    return sorted(tallies.values(), key=lambda tally: (-tally.cost, tally.name))


def intervals(query: Query) -> QuerySet[Interval]:
    return Interval.objects.filter(
        Q(ended_at=None) | Q(ended_at__gt=query.start), started_at__lte=query.end, **query.ids
    )


def labels(query: Query) -> list[str]:
    """The names of the labels that there is something to group by."""
    names = intervals(query).annotate(label=Func("labels", function="jsonb_object_keys", output_field=TextField()))
    return list(names.order_by("label").values_list("label", flat=True).distinct()[:MAX_LABELS])


_NAMES: dict[str, tuple[Any, str]] = {"user": (User, "email"), "key": (ApiKey, "name"), "team": (Team, "name")}


def _days(query: Query) -> list[Tally]:
    first, last = query.start.date(), (query.end - timedelta(seconds=1)).date()
    days = [first + timedelta(days=number) for number in range((last - first).days + 1)]
    tallies = {day: Tally(day.isoformat(), day.isoformat()) for day in days}
    for period, _, _, sums in _sums(query, cuts=tuple(map(periods.midnight, days))):
        tallies[period.start.date()].add(period, sums)
    return list(tallies.values())


def _sums(
    query: Query, *, by: str = "", label: str = "", cuts: tuple[datetime, ...] = ()
) -> Iterator[tuple[PricePeriod, str | None, str | None, list[Decimal]]]:
    end = min(query.end, periods.now())
    price_periods = rates.price_periods(query.start, end, cuts)
    sql = _SUMS.format(
        group=_GROUPS.get(by, "NULL::text"),
        name="(array_agg(name ORDER BY id DESC))[1]" if by == "workspace" else "NULL",
        conditions="".join(f" AND {column} = %({column})s" for column in query.ids),
    )
    times = {"starts": [s.start for s in price_periods], "ends": [s.end for s in price_periods]}
    with connection.cursor() as cursor:
        cursor.execute(sql, {**query.ids, **times, "start": query.start, "end": end, "label": label})
        for number, group, name, *sums in cursor:
            yield price_periods[number - 1], group, name, sums


def _cost(amounts: dict[tuple[str, Decimal], int]) -> Decimal:
    return sum((UNITS[resource].cost(amount, price) for (resource, price), amount in amounts.items()), Decimal(0))
