"""Keeping this host's pools filled. One thread at a time does, so a spare that it finds not ready is a leftover."""

import logging
import time
from collections import Counter

from django.conf import settings
from django.db import transaction

from billing import limits
from common.sweeps import guarded
from machines import runtimes, store
from machines.errors import MachineError
from machines.runtimes.base import Status
from workspaces.hosts import capacity, pools, slots
from workspaces.models import Host, Pool, Spare
from workspaces.worker import replication, seeds
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of

log = logging.getLogger(__name__)

_RETRY_S = 30
_COURTESY_S = 0.5
"""Whoever has just taken a spare gets the CPU for a first command before its replacement boots."""


def refill() -> float:
    """Throw away what no pool wants, and boot what is missing. Returns how long to wait before the next turn."""
    hosts_here = Host.objects.filter(name=settings.ROOST_HOST_NAME)
    with leased(hosts_here.get().id, wait=True):
        if not _trim(hosts_here.get()):
            return 0
        time.sleep(_COURTESY_S)
        while pool := _trim(hosts_here.get()):
            try:
                _boot(pool)
            except MachineError as error:
                log.warning("Could not fill the pool of %s: %s", pool, error)
                Pool.objects.filter(pk=pool.pk).update(error=str(error))
                return _RETRY_S
    return 0


def drain() -> None:
    """Destroy the spares, which are never suspended. The pools stay empty until the host registers again."""
    if Host.objects.filter(name=settings.ROOST_HOST_NAME).update(keeps_spares=False):
        refill()


def _trim(host: Host) -> Pool | None:
    """Destroy the spares that no pool wants, and return the pool that most needs a guest."""
    wanted = {pools.shape_of(pools.pattern(pool)): pool for pool in _wanted(host)}
    kept: Counter[str] = Counter()
    for spare in host.spares.all():
        with guarded(spare):
            runtime, pool = runtimes.runtime(settings.LAYOUT, spare.runtime), wanted.get(spare.shape)
            is_wanted = spare.ready and pool and kept[spare.shape] < pool.size
            if is_wanted and runtime.status(str(spare.id)) == Status.RUNNING:
                kept[spare.shape] += 1
            elif Spare.objects.filter(pk=spare.pk).update(ready=False):  # or a workspace has just taken it
                runtime.destroy(str(spare.id))
                spare.delete()
    # Well above the mark at which spares are given up, or the pools would fill and empty in turn.
    roomy = (host.available_mib or 0) > 3 * capacity.RESERVE_MIB and store.has_room(settings.LAYOUT, 2**30)
    short = [shape for shape, pool in wanted.items() if roomy and kept[shape] < pool.size]
    return wanted[min(short, key=lambda shape: (bool(wanted[shape].error), kept[shape]))] if short else None


def _wanted(host: Host) -> list[Pool]:
    if not host.keeps_spares or host.draining or capacity.is_pressed(host):
        return []
    found = list(host.pools.select_related("image").order_by("runtime"))
    forbidden = limits.forbidden_isolations() if found else set()
    usable = {
        name for name, facts in host.runtimes.items() if facts["available"] and facts["isolation"] not in forbidden
    }
    return [pool for pool in found if pool.runtime in usable]


def _boot(pool: Pool) -> None:
    blank = pools.pattern(pool)
    with transaction.atomic():
        blank.slot = slots.free_slot(pool.host)
        spare = pool.host.spares.create(id=blank.id, slot=blank.slot, runtime=pool.runtime, shape=pools.shape_of(blank))
    replication.fetch(f"images/{blank.image_key}")
    seeds.create(blank)
    runtime_of(blank).start(spec_of(blank))
    seeds.warm_up(blank, blank.id)  # most workspaces are named after their id
    Spare.objects.filter(pk=spare.pk).update(ready=True)
    if pool.error:
        Pool.objects.filter(pk=pool.pk).update(error="")
