"""Changing the host of a workspace or a volume. The files go by way of the archive store.

A row changes its host only while the archive holds its files and no guest has them, so nothing ever runs twice.
"""

from django.db.models import Q

from common import notices
from common.celery import wake
from common.errors import Conflict
from machines.runtimes.table import RUNTIMES
from workspaces.hosts import placement, slots
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Host, Volume, Workspace

ADVANCE_VOLUME = "workspaces.tasks.advance_volume"


def hand_over(change: Change) -> None:
    """Hand an archived workspace to its destination, once no guest on its old host needs its volumes."""
    workspace = change.workspace
    if workspace.state != State.ARCHIVED or (destination := workspace.destination) is None:
        return
    volumes = Volume.objects.filter(attachments__workspace=workspace)
    sharers = Workspace.objects.filter(attachments__volume__in=volumes, host=workspace.host).exclude(pk=workspace.pk)
    bound_there = Q(host=destination, destination=None) | Q(destination=destination)
    may_stay = not volumes.filter(bound_there).exists()  # a sharer may have crossed, and taken them along
    if may_stay and (destination.lost_at or destination.revoked_at):
        change.stay(f"The host {destination} is out of reach.")
    elif may_stay and sharers.filter(destination=None).exists():
        change.stay("It shares a volume with a workspace that stays.")
    elif sharers.exclude(state=State.ARCHIVED).exists() or volumes.filter(state=Volume.State.CREATING).exists():
        return
    else:
        for volume in volumes.exclude(bound_there):
            send_volume(volume, destination)
        rehome(change, destination)
    change.want(workspace.wanted)


def require_reachable(change: Change) -> None:
    """Refuse if the workspace's host is out of reach.

    An archived workspace that nothing binds to its host gets another host instead.
    """
    workspace = change.workspace
    bound = workspace.network.get("private_network") or workspace.destination_id
    if workspace.state == State.ARCHIVED and not bound and not workspace.attachments.exists():
        need = placement.Need(workspace.runtime, workspace.cpu, workspace.memory_mib)
        host = placement.best(need, near=workspace.host_id, or_closed=True)
        if host != workspace.host and host.state == "open" and suits(host, workspace):
            rehome(change, host)
    placement.require_reachable(workspace.host)
    if workspace.state == State.LOST:  # its host is back, and about to adopt it
        raise placement.lost(workspace.host)


def suits(host: Host, workspace: Workspace) -> bool:
    """Whether a host can take the workspace. A move never weakens a workspace's isolation."""
    offer = host.runtimes.get(workspace.runtime, {})
    strongest = RUNTIMES[workspace.runtime].isolations[0].name
    alike = offer.get("available") and offer["isolation"] in (workspace.isolation, strongest)
    return bool(alike) and workspace.cpu <= host.cpu and workspace.memory_mib <= host.memory_mib


def join_private_network(change: Change) -> None:
    """Send the workspace to the host of its private network, whose members are all on one host."""
    workspace = change.workspace
    name = workspace.network.get("private_network")
    host = name and placement.network_host(workspace.team_id, name, but=workspace.id)
    if not host or host == (workspace.destination or workspace.host):
        return
    placement.require_reachable(host)
    where = f"private_network: the members of {name} are on the host {host}"
    if not suits(host, workspace):
        raise Conflict(f"{where}, which cannot run this workspace.", code="private_network_elsewhere")
    if workspace.wanted == State.RUNNING:
        message = f"{where}. Suspend or stop this workspace and ask again: it will then move there."
        raise Conflict(message, code="private_network_elsewhere")
    for volume in Volume.objects.filter(attachments__workspace=workspace):
        _require_unshared(volume, workspace)
    change.send(host, f"Moving to the host of the private network {name}.")


def bring(volume: Volume, workspace: Workspace) -> None:
    """Start a volume on its way to the workspace that is to have it. Call it under the team's lock."""
    placement.require_reachable(volume.host)
    if workspace.destination_id:
        raise Conflict("The workspace is moving to another host. Ask again once it is there.", code="moving")
    if volume.host_id != workspace.host_id:
        _require_unshared(volume, workspace)
        if volume.state != Volume.State.READY:
            raise Conflict(
                f"The volume {volume} is {volume.state}. Ask again once it is ready.", code="volume_not_ready"
            )
        send_volume(volume, workspace.host)


def send_volume(volume: Volume, destination: Host) -> None:
    """Start moving a volume that no guest has to another host. Call it under the team's lock."""
    Volume.objects.filter(pk=volume.pk).update(state=Volume.State.MOVING, destination=destination, reason="")
    notices.publish(volume.topic)
    wake(ADVANCE_VOLUME, volume.id, host=volume.host.name)


def _require_unshared(volume: Volume, workspace: Workspace) -> None:
    if other := volume.attachments.exclude(workspace=workspace).select_related("workspace").first():
        raise Conflict(
            f"The volume {volume} is also attached to {other.workspace}, and all its readers must be on one host. "
            "Detach it there, or create the new reader with the volume.",
            code="volume_elsewhere",
        )


def rehome(change: Change, host: Host) -> None:
    """Make a workspace another host's. No guest may have its files."""
    workspace, before = change.workspace, change.workspace.host
    workspace.slot = slots.free_slot(host)
    workspace.host, workspace.destination = host, None
    workspace.isolation = host.runtimes[workspace.runtime]["isolation"]
    change.wakes_worker = True
    change.note("moved", f"From the host {before} to {host}.")
