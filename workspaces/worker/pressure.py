"""The worker's part in a shortage: recording the watcher's holds, suspending to free memory, and mending disks."""

import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from common.errors import RoostError
from machines.cgroups import MIB
from machines.pressure import report
from machines.pressure.watcher import MEMORY_ENOUGH_BYTES
from workspaces.lifecycle import requests
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Host, Workspace
from workspaces.worker.machine import runtime_of

SUSPENDED = "Its host ran short of memory. It resumes by itself when there is room."
REBOOTED = "A write to its disk failed, which turned the disk read-only. It boots again to mend that."

_MEND_EVERY_S, _BALANCE_EVERY_S = 3, 1
_BUSY_CORES, _SAMPLE_S = 0.1, 0.25
"""A guest counts as idle if it takes less CPU than this for this long. Its agent is not asked, since it could lie."""
_RETRY_AFTER = timedelta(minutes=1)
_PATIENCE = timedelta(seconds=10)
"""How long a suspend that is under way may put off the next one."""
_LEAST_SLEEP = timedelta(seconds=5)


def record_hold(workspace: Workspace, hold: str) -> None:
    """Bring a running workspace's row, meter and history in line with how the watcher holds it."""
    if workspace.hold == hold:
        return
    with changing(workspace) as change:
        current = change.workspace
        if current.run != workspace.run:
            raise Unchanged
        current.hold = hold
        change.note("held" if hold else "released", current.hold_reason or "Its host has room again.")


def mend_disks(workspace: Workspace) -> float:
    """Put a guest right after the store has failed one of its writes. Returns the seconds until the next turn."""
    has_room = report.read(settings.LAYOUT).disk != report.Disk.FULL
    if has_room and not runtime_of(workspace).mend_disks(str(workspace.id)):
        with changing(workspace) as change:
            if change.workspace.run != workspace.run:
                raise Unchanged
            change.restart(REBOOTED)
    return _MEND_EVERY_S


def balance_memory() -> float:
    """Suspend one workspace while memory is short, or resume one that was. Returns the seconds until the next turn."""
    here = Workspace.objects.filter(host__name=settings.ROOST_HOST_NAME).select_related("host")
    if not report.read(settings.LAYOUT).short_of_memory:
        _resume_one(here)
    elif not here.filter(state=State.SUSPENDING, moved_at__gt=timezone.now() - _PATIENCE).exists():
        _suspend_one(here)
    return _BALANCE_EVERY_S


def _suspend_one(here: QuerySet[Workspace]) -> None:
    """Suspend the largest idle workspace or, if none is idle, the largest. Suspending a container frees nothing."""
    untried = Q(reason="") | Q(moved_at__lt=timezone.now() - _RETRY_AFTER)
    running = [each for each in here.filter(untried, state=State.RUNNING) if each.capabilities.saves_memory]
    if not running:
        return
    before = {each: runtime_of(each).usage(str(each.id)) for each in running}
    time.sleep(_SAMPLE_S)
    found = report.read(settings.LAYOUT)

    def rank(workspace: Workspace) -> tuple[bool, int]:
        usage = runtime_of(workspace).usage(str(workspace.id))
        busy = usage.cpu_seconds - before[workspace].cpu_seconds > _BUSY_CORES * _SAMPLE_S
        return busy or found.holds.get(str(workspace.id)) == report.Hold.MEMORY, -usage.memory_bytes

    chosen = min(running, key=rank)
    with changing(chosen) as change:
        if change.workspace.run != chosen.run or not found.short_of_memory:
            raise Unchanged
        change.want(State.SUSPENDED, SUSPENDED)
        change.workspace.awaits_mib = max(before[chosen].memory_bytes // MIB, 1)


def _resume_one(here: QuerySet[Workspace]) -> None:
    """Resume the workspace that was suspended last, of those whose memory fits. Idle ones went first."""
    waiting = here.filter(state=State.SUSPENDED, awaits_mib__gt=0, moved_at__lt=timezone.now() - _LEAST_SLEEP)
    for workspace in waiting.order_by("-moved_at"):
        if workspace.awaits_mib > _spare_mib(workspace.host):
            continue
        if here.filter(state=State.RESUMING).exists():  # what that one takes does not show yet
            return
        with suppress(RoostError), changing(workspace) as change:  # its quota or its budget may refuse
            if not change.workspace.awaits_mib:
                raise Unchanged
            requests.run(change, "Its host has room again.")
        if not here.filter(pk=workspace.pk, awaits_mib__gt=0).exists():
            return


def _spare_mib(host: Host) -> int:
    return (host.available_mib or 0) - MEMORY_ENOUGH_BYTES // MIB
