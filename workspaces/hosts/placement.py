"""Choosing a host. It takes one query over the hosts, whatever the number of workspaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import BooleanField, Case, Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from billing import limits
from common.errors import Unavailable
from common.prepared import Prepared
from machines.runtimes.table import DEFAULT_ISOLATIONS, RUNTIME_OF
from machines.store import RESERVE_BYTES
from workspaces.hosts import capacity
from workspaces.models import Copy, Host, Volume, Workspace
from workspaces.models.hosts import OPEN
from workspaces.models.workspaces import PRESENT

COPY_BONUS = 0.25
"""A host that has the image or snapshot wins over one that lacks it, unless that has this much more memory free."""
_QUIET_AFTER = timedelta(seconds=10)


@dataclass(frozen=True)
class Need:
    runtime: str | None = None
    cpu: int = 0
    memory_mib: int = 0
    origin: str = ""
    """The folder in the store that it starts from, such as `images/KEY`."""


def place(need: Need, team_id: UUID, volumes: Sequence[Volume] = (), private_network: str | None = None) -> Host:
    """Choose the host for a new workspace. Call it under the team's lock."""
    bound = network_host(team_id, private_network) if private_network else None
    bound = bound or next((volume.host for volume in volumes if volume.attachments.exists()), None)
    if bound:
        require_reachable(bound)
    largest = max(volumes, key=lambda volume: volume.size_gib, default=None)
    host = bound or best(need, near=largest.host_id if largest else None)
    hold(host, need.memory_mib)
    return host


def best(need: Need, *, near: UUID | None = None, or_closed: bool = False) -> Host:
    """Find the host that fits best.

    If none can take the work, this is the one that comes closest, whose refusal then says what is wrong. `near` wins
    whenever it has room. `or_closed` is for callers that only want to know what the hosts offer.
    """
    if (host := _sole.first()) and host.state == "open":
        return host
    forbidden = limits.forbidden_isolations()
    isolations = (
        [each for each in RUNTIME_OF if RUNTIME_OF[each] == need.runtime] if need.runtime else DEFAULT_ISOLATIONS
    )
    offered = (When(offering(each), then=rank) for rank, each in enumerate(isolations) if each not in forbidden)
    score = 1 - (F("held_mib") + need.memory_mib) * 1.0 / F("memory_mib")
    has_origin = Exists(Copy.objects.filter(host=OuterRef("pk"), path=need.origin))
    score += Case(When(has_origin, COPY_BONUS), default=0.0)
    limit_mib = Coalesce("memory_limit_mib", F("memory_mib") * capacity.OVERCOMMIT)
    pressed = Q(short_of_memory=True) | Q(available_mib__lt=capacity.RESERVE_MIB) | Q(free_bytes__lt=2 * RESERVE_BYTES)
    ranked = _working().order_by(
        _first(OPEN),
        _first(Q(cpu__gte=need.cpu, memory_mib__gte=need.memory_mib)),
        Case(*offered, default=Value(len(isolations))).asc(),
        _first(Q(last_seen_at__gt=timezone.now() - _QUIET_AFTER)),
        _first(Q(held_mib__lte=limit_mib - need.memory_mib) & ~pressed),
        _first(Q(pk=near)),
        score.desc(),
    )
    host = ranked.first()
    if host is None or not (or_closed or host.state == "open"):
        message = "No host takes new work: each is cordoned or out of reach. Ask a Roost admin."
        raise Unavailable(message, code="no_host", retry_after_s=30)
    return host


def offering(isolation: str) -> Q:
    return Q(runtimes__contains={RUNTIME_OF[isolation]: {"available": True, "isolation": isolation}})


def hold(host: Host, memory_mib: int) -> None:
    """Count memory against a host at once, so that a burst spreads out. Its next heartbeat has the true figure."""
    Host.objects.filter(pk=host.pk).update(held_mib=F("held_mib") + memory_mib)


def members(team_id: UUID, private_network: str) -> QuerySet[Workspace]:
    return Workspace.objects.filter(PRESENT, team_id=team_id, network__private_network=private_network)


def network_host(team_id: UUID, private_network: str, but: UUID | None = None) -> Host | None:
    """Find the host where a private network's members are, or are going."""
    member = members(team_id, private_network).exclude(Q(pk=but)).order_by("destination").first()
    return (member.destination or member.host) if member else None


def require_reachable(host: Host) -> None:
    if host.lost_at or host.revoked_at:
        raise lost(host)


def lost(host: Host) -> Unavailable:
    message = f"The host {host} is out of reach. What it holds is kept, and can be used again when it returns."
    return Unavailable(message, code="host_lost", retry_after_s=10)


def _working() -> QuerySet[Host]:
    """Query the hosts, without those that have joined and not started yet."""
    return Host.objects.filter(memory_mib__gt=0)


@Prepared
def _sole() -> QuerySet[Host]:
    """Query the only host, if there is just one.

    Most installations have one host, and ranking it would be a fifth of the work of a create.
    """
    return _working().exclude(Exists(_working().exclude(pk=OuterRef("pk"))))


def _first(condition: Q) -> ExpressionWrapper:
    return ExpressionWrapper(~condition, output_field=BooleanField())
