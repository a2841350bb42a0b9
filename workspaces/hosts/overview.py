"""The whole installation at a glance, for admins."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, Sum
from django.utils import timezone

from billing import limits, reports
from workspaces.hosts import backup_runs
from workspaces.lifecycle.states import AWAKE, Memory
from workspaces.models import Host, Workspace
from workspaces.models.workspaces import PRESENT

SILENT_AFTER = timedelta(minutes=1)


def summary() -> dict[str, Any]:
    states = Workspace.objects.filter(PRESENT).values_list("state").annotate(Count("id")).order_by("state")
    forbidden = limits.forbidden_isolations()
    return {
        "hosts": [_load(host, forbidden) for host in Host.objects.order_by("name")],
        "workspaces": dict(states),
        "backups": backup_runs.status(),
        "revenue": reports.revenue(),
    }


def _load(host: Host, forbidden: set[str]) -> dict[str, Any]:
    awake = Q(state__in=AWAKE)
    load = Workspace.objects.filter(PRESENT, host=host).aggregate(
        awake=Count("id", filter=awake),
        held=Count("id", filter=~Q(hold="")),
        cpu_held=Sum("cpu", filter=awake, default=0),
        memory_held_mib=Sum("memory_mib", filter=awake | Q(memory=Memory.RESIDENT), default=0),
    )
    runtimes = [
        facts | {"name": name, "forbidden": facts["isolation"] in forbidden} for name, facts in host.runtimes.items()
    ]
    online = timezone.now() - host.last_seen_at < SILENT_AFTER
    return vars(host) | load | {"online": online, "runtimes": runtimes, "shortages": host.shortages}
