"""Metrics for Prometheus. Those of workspaces and hosts come from the database, so any web server has them all."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Count, Min, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily

from accounts import callers
from common.db import db
from common.errors import RoostError
from machines.pressure.report import Disk
from roost.web import health
from roost.web.handlers import refusal
from workspaces.hosts import backup_runs
from workspaces.lifecycle.states import PASSING, State
from workspaces.models import Host, Volume, Workspace


@dataclass
class _Snapshot:
    families: list[GaugeMetricFamily]

    def collect(self) -> list[GaugeMetricFamily]:
        return self.families


async def metrics(request: HttpRequest) -> HttpResponse:
    token, own = request.headers.get("Authorization", "").partition(" ")[2], settings.ROOST_METRICS_TOKEN
    if not (own and secrets.compare_digest(token.encode(), own.encode())):
        try:
            (await db(callers.from_token, token)).require("admin")
        except RoostError as error:
            return refusal(error)
    checks = await health.checks()
    families = [_gauge("up", "Whether a part of Roost answers", ["part"], checks.items())]
    if checks["database"]:
        families += await db(lambda: list(_from_database()))
    text = generate_latest(REGISTRY) + generate_latest(_Snapshot(families))
    return HttpResponse(text, content_type=CONTENT_TYPE_LATEST)


def _gauge(name: str, meaning: str, labels: list[str], rows: Iterable[Sequence[Any]]) -> GaugeMetricFamily:
    """Build a gauge from rows that each hold the labels' values and then the number."""
    family = GaugeMetricFamily(f"roost_{name}", meaning, labels=labels)
    for *values, number in rows:
        family.add_metric(values, number)
    return family


def _from_database() -> Iterator[GaugeMetricFamily]:
    now = timezone.now()
    workspaces = Workspace.objects.exclude(state=State.DELETED)
    counts = workspaces.values_list("host__name", "runtime", "state").annotate(Count("id"))
    yield _gauge("workspaces", "Workspaces that exist", ["host", "runtime", "state"], counts)
    held = workspaces.exclude(hold="").values_list("host__name", "hold").annotate(Count("id"))
    yield _gauge("held_workspaces", "Workspaces that are kept still during a shortage", ["host", "hold"], held)
    oldest = dict(workspaces.filter(state__in=PASSING).values_list("state").annotate(Min("moved_at")))
    ages = [(str(state), (now - oldest.get(state, now)).total_seconds()) for state in sorted(PASSING)]
    yield _gauge("oldest_step_seconds", "How long a workspace has been in a passing state", ["state"], ages)
    volumes = Volume.objects.exclude(state=Volume.State.DELETED).values_list("host__name", "state")
    yield _gauge("volumes", "Volumes that exist", ["host", "state"], volumes.annotate(Count("id")))
    sizes = [(*labels, gib * 2**30) for *labels, gib in volumes.annotate(Sum("actual_gib"))]
    yield _gauge("volume_bytes", "The sizes of volumes", ["host", "state"], sizes)
    yield from _of_backups(backup_runs.status())
    hosts = list(Host.objects.filter(revoked_at=None))
    for name, meaning, read in (
        ("silent_seconds", "Since its worker's last sign of life", lambda it: (now - it.last_seen_at).total_seconds()),
        ("free_bytes", "Free space under its store", lambda it: it.free_bytes),
        ("disk_pressure", "0 with room, 1 while low, 2 while full", lambda it: list(Disk).index(it.disk_state)),
        ("memory_pressure", "1 while it is short of memory", lambda it: it.short_of_memory),
        ("available_memory_bytes", "The memory that guests can still take", lambda it: (it.available_mib or 0) * 2**20),
        ("memory_bytes", "Its memory", lambda it: it.memory_mib * 2**20),
        ("held_memory_bytes", "The memory promised to its guests", lambda it: it.held_mib * 2**20),
    ):
        yield _gauge(f"host_{name}", meaning, ["host"], [(host.name, read(host)) for host in hosts])


def _of_backups(status: backup_runs.Status) -> Iterator[GaugeMetricFamily]:
    age_s = float("inf") if status.age is None else status.age.total_seconds()
    shares_disk = bool(status.good and status.good.shares_disk)
    yield _gauge("backup_age_seconds", "Since the last good backup was taken; +Inf if there is none", [], [[age_s]])
    yield _gauge("backup_shares_disk", "Whether that backup is on the same disk as the data", [], [[shares_disk]])
    yield _gauge("backup_failed", "Whether the last backup failed or lacks something", [], [[bool(status.failed)]])
