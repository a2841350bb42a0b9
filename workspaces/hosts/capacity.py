"""Whether a host has room for one more running workspace, and waiting until it has."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar
from uuid import UUID
from weakref import WeakValueDictionary

from django.db.models import Count, Q, QuerySet, Sum
from ninja.params.functions import Query

from accounts.callers import Caller
from billing.locks import lock_named
from common.db import db
from common.errors import Invalid, Unavailable
from common.prepared import Prepared
from machines.cgroups import MIB
from machines.pressure.report import Disk
from machines.pressure.watcher import MEMORY_LOW_BYTES
from machines.store import RESERVE_BYTES
from workspaces.lifecycle.states import AWAKE, Memory, State
from workspaces.models import Host, Workspace

T = TypeVar("T")

OVERCOMMIT = 8
"""Guests take memory only as they touch it, so by default a host promises this many times what it has."""
RESERVE_MIB = MEMORY_LOW_BYTES // MIB
"""With less than this really free, nothing more starts, whatever has been promised."""
RETRY_AFTER_S = 5

QueueSeconds = Annotated[int, Query(ge=0, le=600, description="How long to wait for room, if the host is full")]

_LOOK_EVERY_S = 0.25
_queues: WeakValueDictionary[UUID, asyncio.Lock] = WeakValueDictionary()


class HostFull(Unavailable):
    code = "host_full"


def limit_mib(host: Host) -> int:
    return host.memory_mib * OVERCOMMIT if host.memory_limit_mib is None else host.memory_limit_mib


@Prepared
def _promised(host_id: UUID) -> QuerySet[Workspace, tuple[int, int]]:
    holding = Q(state__in=sorted(AWAKE)) | Q(memory=Memory.RESIDENT)
    rows = Workspace.objects.filter(holding, ~Q(state=State.DELETED), host=host_id)  # as its index is
    return rows.values("host").annotate(count=Count("*"), mib=Sum("memory_mib")).values_list("count", "mib")


def promised(host: Host) -> dict[str, Any]:
    """Count the `workspaces` that hold memory on a host, and their `memory_mib`."""
    count, memory_mib = _promised.first(host.pk) or (0, 0)
    return {"workspaces": count, "memory_mib": memory_mib}


def is_pressed(host: Host) -> bool:
    return host.short_of_memory or (host.available_mib is not None and host.available_mib < RESERVE_MIB)


def free_mib(host: Host) -> int:
    return 0 if is_pressed(host) else max(limit_mib(host) - promised(host)["memory_mib"], 0)


def require_room(host: Host, memory_mib: int, at_once_mib: int = 0) -> None:
    """Refuse a guest that the host has no memory for. `at_once_mib` of it will be touched as it starts.

    This holds the host's lock until the transaction ends. Take it after the team's.
    """
    lock_named(f"host {host.id}")
    if at_once_mib and at_once_mib > (host.available_mib or 0) - RESERVE_MIB:
        message = "The host is short of memory. The workspace resumes by itself when there is room."
        raise HostFull(message, retry_after_s=RETRY_AFTER_S)
    if memory_mib > (free := free_mib(host)):
        raise HostFull(
            f"The host is full: this needs {memory_mib} MiB of memory, and {free} are left. "
            "Try again later, or suspend a workspace. A create or a fork can wait for room with queue_s.",
            retry_after_s=RETRY_AFTER_S,
        )


async def queued(queue_s: float, attempt: Callable[..., T], caller: Caller, *args: Any) -> T:
    """Run a domain function until the host has room for it. A team's requests that have to wait do so in order."""
    try:
        return await db(attempt, caller, *args)
    except HostFull as error:
        refusal = error
    deadline = asyncio.get_running_loop().time() + queue_s
    queue = _queues.setdefault(caller.team.id, asyncio.Lock())
    # The attempt itself is never cut short: it would commit all the same, for a caller who was told no.
    try:
        async with asyncio.timeout_at(deadline):
            await queue.acquire()
    except TimeoutError:
        raise refusal from None
    try:
        while asyncio.get_running_loop().time() < deadline:
            with suppress(HostFull):
                return await db(attempt, caller, *args)
            await asyncio.sleep(_LOOK_EVERY_S)
        raise refusal
    finally:
        queue.release()


def require_fits(host: Host, cpu: int, memory_mib: int) -> None:
    if cpu > host.cpu:
        raise Invalid(f"cpu: the host has {host.cpu} CPUs, so {cpu} is impossible.", code="impossible_size")
    if memory_mib > host.memory_mib:
        message = f"memory_mib: the host has {host.memory_mib} MiB, so {memory_mib} is impossible."
        raise Invalid(message, code="impossible_size")


def require_disk_room(host: Host) -> None:
    if host.free_bytes < 2 * RESERVE_BYTES:
        raise _disk_full()


def require_writable(host: Host) -> None:
    """Refuse to start a guest on a store that is full. While it is only low, one may start, to delete files."""
    if host.disk_state == Disk.FULL:
        raise _disk_full()


def _disk_full() -> Unavailable:
    message = "The host's disk is nearly full. Delete something, or ask the operator to free space."
    return Unavailable(message, code="host_disk_full", retry_after_s=60)
