"""Making, growing and deleting volumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from billing import quota
from common import notices
from common.celery import wake
from common.errors import Conflict, Invalid, NotFound
from workspaces import names
from workspaces.hosts import capacity, offers, placement
from workspaces.hosts.moves import ADVANCE_VOLUME
from workspaces.lifecycle import updates
from workspaces.lifecycle.states import GONE, State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Snapshot, Volume, Workspace
from workspaces.schemas import Schedule, VolumeIn, VolumePatch
from workspaces.snapshots import records
from workspaces.volumes import attachments


@transaction.atomic
def create(caller: Caller, wanted: VolumeIn) -> Volume:
    caller.require("write")
    quota.lock(caller.team.id)
    snapshot = records.usable(caller, wanted.snapshot, "volume") if wanted.snapshot else None
    host = placement.best(placement.Need(wanted.runtime), near=snapshot.host_id if snapshot else None)
    if wanted.runtime:
        offers.choose(caller, wanted.runtime, host)
    capacity.require_disk_room(host)
    volume = Volume(team=caller.team, user=caller.user, host=host, size_gib=wanted.size_gib, labels=wanted.labels)
    volume.key_id = caller.key.id if caller.key else None
    volume.family = host.capabilities(wanted.runtime).volume_family if wanted.runtime else ""
    if snapshot:
        [disk] = snapshot.disks
        if "size_gib" not in wanted.model_fields_set:
            volume.size_gib = disk["size_gib"]
        elif volume.size_gib < disk["size_gib"]:
            raise Invalid(f"size_gib: the snapshot needs at least {disk['size_gib']}.", code="impossible_size")
        fill_from(volume, snapshot, disk)
    _schedule(volume, wanted.snapshot_schedule)
    names.give(volume, wanted.name)
    save(volume)
    audit.record(caller, "volume.create", volume.name, id=volume.id, size_gib=volume.size_gib)
    return volume


def copy_for(workspace: Workspace, snapshot: Snapshot, disk: dict[str, Any]) -> Volume:
    """Make a new workspace its own copy of one of the snapshot's volumes. Call it under the team's lock."""
    owner = {name: getattr(workspace, name) for name in ("team", "user", "key_id", "host", "labels")}
    volume = Volume(size_gib=0, **owner)
    volume.name = f"{disk['name'][:52]}-{volume.id.hex[:10]}"
    fill_from(volume, snapshot, disk)
    save(volume)
    return volume


def fill_from(volume: Volume, snapshot: Snapshot, disk: dict[str, Any]) -> None:
    """Have the worker fill a volume from a snapshot.

    A copy is of the family of its original, since the same kernels have written it.
    """
    if disk["family"] and volume.family not in ("", disk["family"]):
        raise Conflict(f"The snapshot {snapshot} is of a volume of the other family.", code="volume_family")
    volume.family, volume.size_gib = volume.family or disk["family"], max(volume.size_gib, disk["size_gib"])
    volume.source, volume.source_disk, volume.state, volume.reason = snapshot, disk["id"], Volume.State.CREATING, ""
    # Whoever reads a stopped workspace's files must not go on with a copy of the old volume.
    Workspace.objects.filter(attachments__volume_id=volume.id, state=State.STOPPED).update(revision=F("revision") + 1)


def update(caller: Caller, volume: Volume, patch: VolumePatch) -> Volume:
    caller.require("write")
    with locked(volume):
        if volume.state in GONE:
            raise NotFound("This volume has been deleted.")
        if patch.name is not None:
            names.give(volume, patch.name)
        if patch.labels is not None:
            volume.labels = patch.labels
        if "snapshot_schedule" in patch.model_fields_set:
            _schedule(volume, patch.snapshot_schedule)
        if patch.size_gib not in (None, volume.size_gib):
            _grow(caller, volume, patch)
        audit.record(caller, "volume.change", volume.name, id=volume.id, size_gib=volume.size_gib)
    return volume


def delete(caller: Caller, volume: Volume) -> Volume:
    caller.require("write")
    with locked(volume):
        if attachment := volume.attachments.first():
            raise attachments.in_use(volume, attachment)
        if volume.state not in GONE:
            volume.state = Volume.State.DELETING
            audit.record(caller, "volume.delete", volume.name, id=volume.id)
    return volume


@contextmanager
def locked(volume: Volume) -> Iterator[None]:
    """Bring `volume` up to date under its team's lock, and save it at the end."""
    with transaction.atomic():
        quota.lock(volume.team_id)
        volume.refresh_from_db()
        yield
        save(volume)


def save(volume: Volume) -> None:
    if volume.state in GONE:
        quota.release(volume.id)
    else:
        quota.reserve(volume.subject, quota.Claim(volumes=1, volume_gib=volume.size_gib))
    volume.meter_storage(volume.actual_gib * (volume.state not in GONE))
    volume.save()
    notices.publish(volume.topic)
    if volume.pending:
        wake(ADVANCE_VOLUME, volume.id, host=volume.host.name)


def _schedule(volume: Volume, wanted: Schedule | None) -> None:
    """Set or end a volume's snapshot schedule. The first snapshot is taken at once."""
    volume.snapshot_schedule, volume.schedule_error = wanted and wanted.model_dump(), ""
    volume.next_snapshot_at = timezone.now() if wanted else None


def _grow(caller: Caller, volume: Volume, patch: VolumePatch) -> None:
    if patch.size_gib is None or patch.size_gib < volume.size_gib:
        message = f"size_gib: a volume cannot be made smaller than its {volume.size_gib} GiB, as files could be lost."
        raise Invalid(message, code="cannot_shrink")
    if volume.state != Volume.State.READY:
        raise Conflict(f"The volume is {volume.state}. Grow it once it is ready.", code="volume_not_ready")
    placement.require_reachable(volume.host)
    capacity.require_disk_room(volume.host)
    for attachment in volume.attachments.select_related("workspace").exclude(workspace__state=State.STOPPED):
        if attachment.read_only:
            raise attachments.in_use(volume, attachment)
        with changing(attachment.workspace, caller) as change:
            live = change.workspace.capabilities.live_volumes
            updates.put_into_force(change, "grow a volume", live=live, may_restart=patch.restart)
    volume.size_gib, volume.state, volume.reason = patch.size_gib, Volume.State.GROWING, ""
