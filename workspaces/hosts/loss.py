"""Hosts that have fallen silent. Their workspaces stay theirs: nobody can tell a dead host from one that is cut off."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts import audit
from common.sweeps import guarded
from workspaces.lifecycle.states import ON_HOST, State
from workspaces.lifecycle.transitions import Unchanged, changing
from workspaces.models import Host, Snapshot, Volume, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.snapshots import records
from workspaces.volumes import volumes


def lost_after() -> timedelta:
    return timedelta(seconds=settings.ROOST_HOST_LOST_AFTER_S)


def answering() -> Q:
    """The condition on workspaces that their host is missing no sign of life, or has been revoked for good."""
    heard = Q(host__lost_at=None, host__last_seen_at__gt=timezone.now() - lost_after() / 2)
    return heard | Q(host__revoked_at__isnull=False)


def was_down(host: Host, moment: datetime) -> bool:
    """Whether a host has been out of reach, alone or with all of Roost, at this moment or since."""
    silent = host.lost_at or host.last_seen_at <= timezone.now() - lost_after() / 2
    return bool(silent or moment < host.steady_since) and not host.revoked_at


def sweep() -> None:
    """Mark silent hosts and their workspaces as lost.

    Silence counts only for as long as this host was itself heard, so an outage of the database loses nobody.
    """
    here = Host.objects.get(name=settings.ROOST_HOST_NAME)
    heard_from = here.last_seen_at - lost_after()
    gone = Q(revoked_at__isnull=False)
    if here.steady_since <= heard_from:
        gone |= Q(last_seen_at__lt=heard_from, memory_mib__gt=0)
    for host in Host.objects.filter(gone, lost_at=None):
        with guarded(host), transaction.atomic():
            if Host.objects.filter(gone, pk=host.pk, lost_at=None).update(lost_at=timezone.now()):
                audit.record(None, "host.lost", host.name)
                meter_storage(host)
    for workspace in Workspace.objects.filter(host__in=list(Host.objects.exclude(lost_at=None)), state__in=ON_HOST):
        with guarded(workspace):
            _lose(workspace)


def meter_storage(host: Host) -> None:
    """Stop or restart the meters of a host's volumes and snapshots.

    Call it in the transaction in which the host is lost or found. After a deadlock, the next look tries again.
    """
    for volume in Volume.objects.filter(PRESENT, host=host).order_by("team_id"):
        with volumes.locked(volume):
            pass
    for snapshot in Snapshot.objects.filter(host=host, state=Snapshot.State.READY).order_by("team_id"):
        with records.locked(snapshot):
            pass


def _lose(workspace: Workspace) -> None:
    with changing(workspace) as change:
        current = change.workspace
        if current.state not in ON_HOST or not current.host.lost_at:
            raise Unchanged
        change.at = max(current.host.last_seen_at, current.moved_at)
        change.move(
            State.LOST, f"Its host, {current.host}, is out of reach. Nothing is billed meanwhile.", current.memory
        )
