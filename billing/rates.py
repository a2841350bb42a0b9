"""Dated prices."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from billing import periods
from billing.locks import lock_named
from billing.models import Rate, Resource
from billing.money import plain
from common.errors import Conflict, Invalid

HOUR_S = 3600
MONTH_S = 730 * HOUR_S
GB_PER_GIB = Decimal(2**30) / 10**9


@dataclass(frozen=True)
class Unit:
    """What a price is for. The meter counts vCPU-seconds, MiB-seconds and GiB-seconds."""

    name: str
    divisor: int
    factor: Decimal = Decimal(1)

    def quantity(self, metered: int) -> Decimal:
        return metered * self.factor / self.divisor

    def cost(self, metered: int, price: Decimal) -> Decimal:
        return metered * self.factor * price / self.divisor  # dividing last keeps an exact half cent exact


UNITS: dict[str, Unit] = {
    Resource.CPU: Unit("vCPU-hour", HOUR_S),
    Resource.MEMORY: Unit("GiB-hour", 1024 * HOUR_S),
    Resource.STORAGE: Unit("GB-month", MONTH_S, GB_PER_GIB),
}


@dataclass(frozen=True)
class PricePeriod:
    """A time in which no price changes."""

    start: datetime
    end: datetime
    prices: dict[str, Decimal]


def price_periods(start: datetime, end: datetime, also_cut_at: Iterable[datetime] = ()) -> list[PricePeriod]:
    if start >= end:
        return []
    known = list(Rate.objects.filter(starts_at__lt=end).order_by("starts_at"))
    cuts = {start, end, *also_cut_at, *(rate.starts_at for rate in known)}
    free = dict.fromkeys(UNITS, Decimal(0))
    return [
        PricePeriod(since, until, free | {rate.resource: rate.price for rate in known if rate.starts_at <= since})
        for since, until in pairwise(sorted(cut for cut in cuts if start <= cut <= end))
    ]


def current() -> dict[str, Decimal]:
    now = periods.now()
    return price_periods(now, now + timedelta(seconds=1))[0].prices


def hourly_price(cpu: int, memory_mib: int, disk_gib: int) -> Decimal:
    """Return the unrounded cost of an hour at today's prices. With no CPU or memory, that is the cost of sleeping."""
    prices = current()
    held = {Resource.CPU: cpu, Resource.MEMORY: memory_mib, Resource.STORAGE: disk_gib}
    return sum((UNITS[name].cost(amount * HOUR_S, prices[name]) for name, amount in held.items()), Decimal(0))


@transaction.atomic
def schedule(caller: Caller, resource: str, price: Decimal, starts_at: datetime | None = None) -> Rate:
    """Set a price from `starts_at` on, by default from the next second."""
    caller.require("admin")
    if price < 0:
        raise Invalid("price: a rate cannot be negative. To give money back, add a credit.")
    lock_named("rates")
    now = periods.now()
    starts_at = starts_at.replace(microsecond=0) if starts_at else now + timedelta(seconds=1)
    if starts_at <= now:
        raise Invalid("starts_at: a new price never changes the past. Give a later time, or none to start now.")
    if starts_at > now + timedelta(days=3650):
        raise Invalid("starts_at: a rate can be set at most ten years ahead.")
    if Rate.objects.filter(resource=resource, starts_at=starts_at).exists():
        raise Conflict(
            f"This would overlap the {resource} rate that starts at {starts_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC. "
            "Cancel that one, or choose another time.",
            code="rate_overlap",
        )
    rate = Rate.objects.create(resource=resource, price=price, starts_at=starts_at)
    audit.record_global(caller, "rate.schedule", str(rate), price=plain(price))
    return rate


@transaction.atomic
def cancel(caller: Caller, rate: Rate) -> None:
    caller.require("admin")
    if rate.starts_at <= periods.now():
        raise Conflict("This rate has come into force, so it stays. Set a new one instead.", code="rate_in_force")
    audit.record_global(caller, "rate.cancel", str(rate), price=plain(rate.price))
    rate.delete()
