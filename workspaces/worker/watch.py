"""A thread in each host's worker that compares the database with what really runs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone
from pydantic import ValidationError

from common.celery import wake
from common.sweeps import guarded
from machines import runtimes
from machines.errors import MachineError, PlatformFault
from machines.pressure import report
from machines.runtimes.base import Status
from workspaces import network
from workspaces.agent import metrics
from workspaces.lifecycle import deletion, transitions
from workspaces.lifecycle.states import DEADLINES_S, Memory, State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Host, Snapshot, Volume, Workspace
from workspaces.models.snapshots import UNUSED
from workspaces.models.workspaces import PENDING
from workspaces.snapshots import records
from workspaces.volumes import volumes
from workspaces.worker import (
    heartbeat,
    idleness,
    images,
    orphans,
    pressure,
    replication,
    seeds,
    setup,
    spares,
    stray_files,
)
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, status_of

log = logging.getLogger(__name__)

EVERY_S = 1
NETWORK_EVERY_S = 2
MAX_CRASHES, CRASH_WINDOW = 5, timedelta(minutes=2)
_CRASHED = "The workspace ended unexpectedly, and boots again from its disks."
_LIVE = Q(state=State.RUNNING) | Q(state=State.SUSPENDED, memory=Memory.RESIDENT)
_WATCHED = (
    *("team", "host", "runtime", "cpu", "memory_mib"),
    *("state", "reason", "run", "moved_at", "idle_timeout_s", "setting_up", "hold"),
)

_Jobs = dict[tuple[Any, ...], Callable[[], float]]
"""Periodic jobs by key. Each returns how many seconds to wait before its next turn."""


def recover(host: Host) -> None:
    """Settle this host's rows after Roost was down, before anything else looks at them.

    What ended with the host is not billed for the time that it was down, and an interrupted step gets its whole time
    again.
    """
    here = Workspace.objects.filter(host=host)
    for workspace in here.filter(_LIVE):
        with guarded(workspace):
            if status_of(workspace) == Status.OFF:
                _record_crash(workspace, host)
    for state, limit_s in DEADLINES_S.items():
        here.filter(state=state).update(deadline=timezone.now() + timedelta(seconds=limit_s))


class Watch:
    def __init__(self) -> None:
        # Guests answer as slowly as they like, so they are asked on the side.
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="watch")
        self._turns: dict[tuple[Any, ...], Future[float]] = {}

    def start(self) -> None:
        threading.Thread(target=self._run, name="watch", daemon=True).start()
        threading.Thread(target=_balance_memory, name="memory", daemon=True).start()
        for name in runtimes.NAMES:
            threading.Thread(
                target=runtimes.runtime(settings.LAYOUT, name).watch_guests, name=name, daemon=True
            ).start()

    def _run(self) -> None:
        while True:
            try:
                self._look(Host.objects.get(name=settings.ROOST_HOST_NAME))
            except Exception:
                log.exception("Could not look over the host")
            finally:
                connection.close()
            time.sleep(EVERY_S)

    def _look(self, host: Host) -> None:
        here, found = Workspace.objects.filter(host=host), report.read(settings.LAYOUT)
        jobs: _Jobs = {("network",): _sweep_network}
        jobs |= {("builds",): images.resume, ("images",): images.tidy, ("spares",): spares.refill}
        jobs |= {("stray guests",): orphans.end_guests, ("stray files",): stray_files.sweep}
        jobs |= {("copies",): replication.tidy, ("seeds",): seeds.uncache_unused}
        for workspace in here.filter(_LIVE).only(*_WATCHED):
            with guarded(workspace):
                if status_of(workspace) == Status.OFF:
                    _record_crash(workspace, host)
                elif workspace.state == State.RUNNING:
                    pressure.record_hold(workspace, hold := found.holds.get(str(workspace.id), ""))
                    jobs |= {} if hold else _jobs_for(workspace)
        self._run_when_due(jobs)
        heartbeat.beat(host, found)
        for task, rows in (
            (transitions.ADVANCE, here.filter(PENDING, moved_at__lt=timezone.now() - timedelta(seconds=EVERY_S))),
            (volumes.ADVANCE_VOLUME, Volume.objects.filter(host=host, state__in=Volume.PASSING)),
            (records.ADVANCE, Snapshot.objects.filter(UNUSED | Q(due=True, workspace=None), host=host)),
        ):
            for row_id in rows.values_list("pk", flat=True):
                with leased(row_id) as unattended:
                    pass
                if unattended:  # its wake-up was lost, or its worker died
                    wake(task, row_id, host=host.name)

    def _run_when_due(self, jobs: _Jobs) -> None:
        self._turns = {key: turn for key, turn in self._turns.items() if key in jobs}
        for key, job in jobs.items():
            turn = self._turns.get(key)
            if turn is None or (turn.done() and turn.result() <= time.monotonic()):
                self._turns[key] = self._threads.submit(_next_turn, job)


def _jobs_for(workspace: Workspace) -> _Jobs:
    """What is to be asked of a running workspace from time to time."""
    jobs: _Jobs = {}
    running_s = (timezone.now() - workspace.moved_at).total_seconds()
    if running_s > metrics.FIRST_AFTER_S:  # one that has only just started needs its CPU for a first command
        jobs["metrics", workspace.id, workspace.run] = partial(_sample, workspace)
        jobs["disks", workspace.id, workspace.run] = partial(pressure.mend_disks, workspace)
    if workspace.setting_up:
        jobs["setup", workspace.id, workspace.run] = partial(setup.follow, workspace)
    elif 0 < (timeout_s := workspace.idle_timeout_s) <= running_s:
        jobs["idle", workspace.id, workspace.run, timeout_s] = partial(idleness.suspend_if_idle, workspace)
    return jobs


def _next_turn(job: Callable[[], float]) -> float:
    wait_s = 5.0
    try:
        wait_s = job()
    except PlatformFault as fault:
        log.warning("A periodic job has to wait: %s", fault)
    except (MachineError, ValidationError) as error:
        log.info("A guest gave no usable answer: %s", error)
    except Exception:
        log.exception("A periodic job failed")
    finally:
        connection.close()
    return time.monotonic() + wait_s


def _balance_memory() -> None:
    """Repeat this job in a thread of its own, since guests that answer slowly may hold all the shared ones."""
    while True:
        time.sleep(max(_next_turn(pressure.balance_memory) - time.monotonic(), 0))


def _sweep_network() -> float:
    network.sweep()
    return NETWORK_EVERY_S


def _sample(workspace: Workspace) -> float:
    metrics.record(workspace, runtime_of(workspace).usage(str(workspace.id)).cpu_seconds)
    return metrics.EVERY_S


def _record_crash(workspace: Workspace, host: Host) -> None:
    """Record that a workspace's processes are gone. They were last known to live at the host's previous look."""
    with leased(workspace.id) as had, changing(workspace) as change:
        if not had or change.workspace.run != workspace.run:
            raise Unchanged
        change.at = max(host.last_seen_at, workspace.moved_at)
        if workspace.state == State.SUSPENDED:
            change.workspace.memory = Memory.LOST
            change.begin()
            return
        crashes = workspace.events.filter(message=_CRASHED, created_at__gt=timezone.now() - CRASH_WINDOW)
        if crashes.count() < MAX_CRASHES:
            change.move(State.STARTING, _CRASHED)
        else:
            kept = deletion.promise_to_keep(change.workspace)
            change.move(State.STOPPING, f"It ended unexpectedly {MAX_CRASHES} times in a row. {kept}")
            change.workspace.wanted = State.STOPPED
