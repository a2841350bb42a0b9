"""Bringing the rows of joined hosts that are gone for good to the first one, during a restore."""

from collections.abc import Iterable

from django.conf import settings
from django.db import transaction
from django.db.models import Case, F, Q, Value, When

from accounts import audit
from accounts.models import AuditEntry
from roost.host import cluster
from roost.host.backups.catalogue import Catalogue
from roost.host.errors import HostError
from workspaces.hosts import loss, moves
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Copy, Host, Image, ImageBuild, Snapshot, Volume, Workspace
from workspaces.models.workspaces import PRESENT

_FORGET = "host.forget"


@transaction.atomic
def take_over(catalogue: Catalogue, names: Iterable[str]) -> None:
    """Give the first host all that these joined ones held, and forget them.

    Only the operator can name them: a host that is silent may be switched off, with disks newer than the backup's.
    A host that is forgotten cannot connect or join again with its data folder, so nothing runs twice in this
    installation, and nothing deletes its own disks.
    """
    if not (hosts := _named(set(names), catalogue)):
        return
    here = Host.objects.filter(name__in=[catalogue.host, settings.ROOST_HOST_NAME], joined=False).latest("last_seen_at")
    concerned = Q(host__in=hosts) | Q(destination__in=hosts)
    for workspace in Workspace.objects.filter(concerned).exclude(state=State.DELETED):
        _bring(workspace, here if workspace.host in hosts else workspace.host)
    growing = When(actual_gib__lt=F("size_gib"), then=Value(Volume.State.GROWING))
    unsent = Volume.objects.filter(concerned, state=Volume.State.MOVING, in_transit=False)
    unsent.update(state=Case(growing, default=Value(Volume.State.READY)))
    for model in (Workspace, Volume, Snapshot, ImageBuild):
        model.objects.filter(concerned).update(destination=None)
        model.objects.filter(host__in=hosts).update(host=here)
    Image.objects.filter(host__in=hosts).update(host=here)
    for path in set(Copy.objects.filter(host__in=hosts).values_list("path", flat=True)) & catalogue.objects.keys():
        Copy.objects.get_or_create(host=here, path=path)
    loss.meter_storage(here)
    for host in hosts:
        audit.record(None, _FORGET, host.name)
        host.spares.all().delete()
        host.delete()
    if not Host.objects.filter(joined=True).exists():  # the address of its peer gateway may be another machine's
        Host.objects.filter(pk=here.pk).update(address="", certificate="")
        cluster.leave(settings.LAYOUT)


def remaining() -> list[str]:
    """List the names of the joined hosts."""
    return sorted(Host.objects.filter(joined=True).values_list("name", flat=True))


def _named(names: set[str], catalogue: Catalogue) -> list[Host]:
    """Find the hosts, less those that an interrupted restore has already taken over."""
    forgotten = AuditEntry.objects.filter(action=_FORGET, created_at__gt=catalogue.taken_at)
    if unknown := names.difference(remaining(), forgotten.values_list("target", flat=True)):
        known = ", ".join(remaining()) or "none"
        raise HostError(f"The backup has no joined host named {min(unknown)}. It has {known}.")
    hosts = list(Host.objects.filter(joined=True, name__in=names))
    for host in hosts:
        if not _is_covered(host, catalogue):
            raise HostError(f"The backup has none of the disks of {host}. Restore without --take-over {host}.")
    return hosts


def _is_covered(host: Host, catalogue: Catalogue) -> bool:
    workspaces = Workspace.objects.filter(PRESENT, host=host).exclude(state=State.ARCHIVED)
    keys = {row.archive_key for row in (*workspaces, *Volume.objects.filter(PRESENT, host=host))}
    return catalogue.format > 1 and (not keys or not keys.isdisjoint(catalogue.objects))


def _bring(workspace: Workspace, host: Host) -> None:
    with changing(workspace) as change:
        current = change.workspace
        if host != current.host:
            moves.rehome(change, host)
            if current.state == State.LOST:
                change.move(current.before_loss, "", current.memory)
        current.destination, change.wakes_worker = None, False
        if current.state == State.ARCHIVED:  # if it was on its way, it goes on to the state that is wanted of it
            change.want(current.wanted)
