"""A host's heartbeat, and taking its workspaces back after it was lost."""

import os
import shutil

from django.conf import settings
from django.db import transaction
from django.db.models import Q, Sum
from django.utils import timezone

from accounts import audit
from common.sweeps import guarded
from machines import cgroups, linux, store
from machines.pressure.report import Report
from machines.runtimes.base import Status
from workspaces.hosts import loss
from workspaces.lifecycle.states import AWAKE, Memory, State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Host, Workspace
from workspaces.worker.machine import status_of


def beat(host: Host, pressure: Report) -> None:
    now, here = timezone.now(), Workspace.objects.filter(host=host)
    holding = here.filter(Q(state__in=AWAKE) | Q(state=State.SUSPENDED, memory=Memory.RESIDENT))
    arriving = Workspace.objects.filter(destination=host, wanted=State.RUNNING)
    arrived = here.filter(state=State.UNARCHIVING, wanted=State.RUNNING)
    row = Host.objects.filter(pk=host.pk, revoked_at=None)
    row.update(
        last_seen_at=now,
        steady_since=host.steady_since if now - host.last_seen_at < loss.lost_after() / 2 else now,
        free_bytes=store.free_bytes(settings.LAYOUT),
        used_bytes=shutil.disk_usage(settings.LAYOUT.store).used,
        available_mib=cgroups.available_bytes(settings.LAYOUT, linux.memory_info()["MemAvailable"]) // cgroups.MIB,
        disk_state=pressure.disk,
        short_of_memory=pressure.short_of_memory,
        load=os.getloadavg()[0],
        held_mib=(holding | arriving | arrived).aggregate(mib=Sum("memory_mib", default=0))["mib"],
    )
    if host.lost_at:
        with transaction.atomic():
            if row.update(lost_at=None):
                audit.record(None, "host.found", host.name)
                loss.meter_storage(host)
    for workspace in here.filter(state=State.LOST):
        with guarded(workspace):
            _adopt(workspace)


def _adopt(workspace: Workspace) -> None:
    """Let a lost workspace go on where it was. Its steps are repeatable, so it does not matter how far one got."""
    with changing(workspace) as change:
        current = change.workspace
        if current.state != State.LOST or current.host.lost_at:
            raise Unchanged
        if current.before_loss == State.RUNNING and status_of(current) == Status.OFF:
            change.arrive(State.STARTING, "It ended while its host was out of reach, and boots again from its disks.")
        else:
            change.note("adopted", "Its host is back.")
            change.arrive(current.before_loss, "", current.memory)
