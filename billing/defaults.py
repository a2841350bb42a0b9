"""The plans and prices that a new installation starts with."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from django.db import connection

from accounts.models import Team
from billing.models import Account, IsolationPolicy, Plan, Rate, Resource
from machines.runtimes.table import WEAK_ISOLATIONS

PRICES = {Resource.CPU: Decimal("0.05"), Resource.MEMORY: Decimal("0.016"), Resource.STORAGE: Decimal("0.15")}
UNLIMITED = "Unlimited"
STANDARD_LIMITS = {
    "running_workspaces": 20,
    "workspaces": 100,
    "vcpu": 64,
    "memory_mib": 128 * 1024,
    "disk_gib": 2000,
    "volumes": 50,
    "volume_gib": 2000,
    "snapshots": 200,
    "images": 50,
    "upload_mib": 40 * 1024,
    "requests_per_minute": 6000,
}


def install(**_signal: Any) -> None:
    """Create the default plans, prices and isolation policy where there are none.

    This runs after every migration, and leaves alone whatever an admin has set up since.
    """
    if Plan._meta.db_table not in connection.introspection.table_names():
        return
    if not Plan.objects.exists():
        Plan.objects.bulk_create([Plan(name=UNLIMITED), Plan(name="Standard", is_default=True, **STANDARD_LIMITS)])
    if not Rate.objects.exists():
        Rate.objects.bulk_create(
            Rate(resource=resource, price=price, starts_at=datetime(2000, 1, 1, tzinfo=UTC))
            for resource, price in PRICES.items()
        )
    IsolationPolicy.objects.get_or_create(id=1)


def open_account(instance: Team, created: bool, raw: bool, **_signal: Any) -> None:
    if created and not raw:
        Account.objects.create(team=instance, plan=Plan.objects.get(is_default=True))


def lift_limits(team: Team, **_signal: Any) -> None:
    """Put the first team on the unlimited plan, since it is the operator's own."""
    plan, _ = Plan.objects.get_or_create(name=UNLIMITED)
    Account.objects.filter(team=team).update(plan=plan, overrides={"weak_isolations": WEAK_ISOLATIONS})
