"""Emptying a host. All that a drain knows is in the database, so it goes on after any crash."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from django.db import transaction
from django.db.models import Q

from accounts import audit
from accounts.callers import Caller
from billing import quota
from billing.locks import lock_named
from common.errors import Conflict
from common.sweeps import guarded
from machines.store import RESERVE_BYTES
from workspaces.hosts import capacity, inventory, moves, placement
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Host, Volume, Workspace
from workspaces.models.hosts import OPEN
from workspaces.models.workspaces import PRESENT

AT_ONCE = 4
"""How many workspaces and volumes leave a host at a time. The others keep running until it is their turn."""


@dataclass
class Group:
    """Workspaces that must stay together, or one volume that is attached to none."""

    workspaces: list[Workspace] = field(default_factory=list)
    volume: Volume | None = None

    @property
    def memory_mib(self) -> int:
        return sum(each.memory_mib for each in self.workspaces if each.wanted == State.RUNNING)

    def __str__(self) -> str:
        if self.volume:
            return f"the volume {self.volume.id}"
        first = self.workspaces[0]
        others = f" and {len(self.workspaces) - 1} bound to it" if self.workspaces[1:] else ""
        return f"the workspace {first.id}{others} ({first.isolation}, {first.cpu} vCPU, {self.memory_mib} MiB awake)"


@transaction.atomic
def set_cordon(caller: Caller, host: Host, cordoned: bool) -> Host:
    """Close a host to new work, or open it again. Opening also ends a drain, and what has moved stays where it is."""
    caller.require("admin")
    changed = {"cordoned": True} if cordoned else {"cordoned": False, "draining": False, "drain_error": ""}
    Host.objects.filter(pk=host.pk).update(**changed)
    audit.record_global(caller, "host.cordon" if cordoned else "host.uncordon", host.name)
    return Host.objects.get(pk=host.pk)


@transaction.atomic
def start(caller: Caller, host: Host) -> Host:
    """Begin to empty a host. It refuses, with nothing changed, unless the other hosts have room for everything."""
    caller.require("admin")
    placement.require_reachable(host)
    others = _others(host)
    for group in _groups(host):
        _choose(group, others)
    needed_bytes, free_bytes = host.used_bytes, sum(max(0, each.free_bytes - 2 * RESERVE_BYTES) for each in others)
    if any(holdings(host).values()) and needed_bytes > free_bytes:
        message = (
            f"{host} holds {needed_bytes >> 20} MiB on disk, and the other hosts have {free_bytes >> 20} MiB free."
        )
        raise Conflict(f"{message} Add a host, or free space.", code="no_room")
    Host.objects.filter(pk=host.pk).update(cordoned=True, draining=True, drain_error="")
    audit.record_global(caller, "host.drain", host.name)
    return Host.objects.get(pk=host.pk)


def holdings(host: Host) -> dict[str, int]:
    volumes = Volume.objects.filter(host=host).exclude(state__in=[Volume.State.DELETED, Volume.State.FAILED])
    workspaces = Workspace.objects.filter(host=host).exclude(state=State.DELETED)
    return {"workspaces": workspaces.count(), "volumes": volumes.count()}


def sweep() -> None:
    for workspace in Workspace.objects.filter(destination__isnull=False, state=State.ARCHIVED):
        with guarded(workspace), changing(workspace) as change:
            moves.hand_over(change)
    for host in Host.objects.filter(draining=True, lost_at=None):
        with guarded(host):
            try:
                _go_on(host)
            except Conflict as error:
                Host.objects.filter(pk=host.pk).update(draining=False, drain_error=error.message)


def _go_on(host: Host) -> None:
    under_way = PRESENT & Q(host=host, destination__isnull=False)
    leaving = Workspace.objects.filter(under_way).count() + Volume.objects.filter(under_way).count()
    for group in islice(_groups(host), max(0, AT_ONCE - leaving)):
        _send(group, host)
    if not any(holdings(host).values()) and inventory.hand_over(host):
        with transaction.atomic():
            if Host.objects.filter(pk=host.pk, draining=True).update(draining=False):
                audit.record(None, "host.drained", host.name)


@transaction.atomic
def _send(group: Group, host: Host) -> None:
    quota.lock((group.volume or group.workspaces[0]).team_id)
    lock_named("drain")  # two drains must not count on the same room
    destination = _choose(group, _others(host))
    if volume := group.volume:
        volume.refresh_from_db()
        if volume.host_id == host.id and volume.state == Volume.State.READY and not volume.attachments.exists():
            moves.send_volume(volume, destination)
    for workspace in group.workspaces:
        with changing(workspace) as change:
            if change.workspace.host_id != host.id or change.workspace.destination_id:
                raise Unchanged
            change.send(destination, f"Moving to the host {destination}.")
    placement.hold(destination, group.memory_mib)


def _others(host: Host) -> list[Host]:
    return list(Host.objects.filter(OPEN, memory_mib__gt=0, free_bytes__gte=2 * RESERVE_BYTES).exclude(pk=host.pk))


def _choose(group: Group, others: list[Host]) -> Host:
    """Pick a host for the group, and count the group's memory against it."""
    fitting = [
        host
        for host in others
        if group.memory_mib <= (0 if capacity.is_pressed(host) else max(0, capacity.limit_mib(host) - host.held_mib))
        if all(moves.suits(host, workspace) for workspace in group.workspaces)
    ]
    if not fitting:
        raise Conflict(f"No other host has room for {group}. Add a host, or suspend some.", code="no_room")
    # A drain that stopped short may have left a private network's members on two hosts.
    networks = ((each.team_id, each.network.get("private_network")) for each in group.workspaces)
    joined = {host for team, name in networks if name for host in placement.members(team, name).values_list("host")}
    chosen = max(fitting, key=lambda host: ((host.id,) in joined, 1 - host.held_mib / host.memory_mib))
    chosen.held_mib += group.memory_mib
    return chosen


def _groups(host: Host) -> Iterator[Group]:
    """Yield the groups that have not left the host yet."""
    groups: dict[object, Group] = {}
    rows = Workspace.objects.filter(PRESENT, host=host, destination=None).prefetch_related("attachments")
    ties_of = {}
    for workspace in rows.defer("env", "services", "image_config"):
        ties: list[object] = [workspace.id, *(each.volume_id for each in workspace.attachments.all())]
        if name := workspace.network.get("private_network"):
            ties.append((workspace.team_id, name))
        ties_of[workspace.id] = ties
        met = {each for tie in ties if tie in groups for each in groups[tie].workspaces}
        group = Group([workspace, *met])
        groups |= {tie: group for member in group.workspaces for tie in ties_of[member.id]}
    yield from sorted({id(each): each for each in groups.values()}.values(), key=lambda each: -each.memory_mib)
    for volume in Volume.objects.filter(host=host, state=Volume.State.READY, attachments=None):
        yield Group(volume=volume)
