"""Making a workspace."""

import hashlib
import json
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts import audit
from accounts.callers import Caller
from billing import quota
from common.errors import Conflict, Invalid
from machines.disks import GIB
from workspaces import access, attachments, hosts, names, network
from workspaces.cluster import placement
from workspaces.models import Image, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.schemas import WorkspaceIn
from workspaces.setup import requests as setups
from workspaces.transitions import Change

DEFAULT_DISK_GIB = 10
_COPIED = {
    *("cpu", "memory_mib", "max_processes", "disk_io_mibps", "read_only_root", "scratch_mib"),
    *("env", "labels", "idle_timeout_s", "archive_after_s", "on_expiry"),
}


@transaction.atomic
def create(caller: Caller, wanted: WorkspaceIn, idempotency_key: str = "") -> Workspace:
    """Returns it `starting`. A refusal leaves nothing behind."""
    caller.require("write")
    quota.lock(caller.team.id)
    digest = hashlib.sha256(json.dumps(wanted.model_dump(exclude_unset=True), sort_keys=True).encode()).hexdigest()
    if idempotency_key and (earlier := _made_earlier(caller, idempotency_key, digest)):
        return earlier

    image = access.image(caller, wanted.image)
    volumes = [access.volume(caller, mount.volume, "write") for mount in wanted.volumes]
    family = next((volume.family for volume in volumes if volume.family), "")
    need = placement.Need(wanted.runtime, wanted.cpu, wanted.memory_mib, copies=[f"images/{image.key}"])
    host = placement.place(need, caller.team.id, volumes, wanted.network and wanted.network.private_network)
    offer = hosts.choose(caller, wanted.runtime, host, family)
    hosts.require_fits(offer.host, wanted.cpu, wanted.memory_mib)
    hosts.require_disk_room(offer.host)
    workspace = Workspace(
        team=caller.team,
        user=caller.user,
        key_id=caller.key.id if caller.key else None,
        host=offer.host,
        runtime=offer.runtime,
        isolation=offer.isolation,
        image=image.name,
        image_key=image.key,
        image_config=image.config,
        disk_gib=_disk_gib(image, wanted.disk_gib),
        network=network.clean(caller, offer.runtime, setups.with_its_secret(wanted.network, wanted.setup), None),
        expires_at=timezone.now() + timedelta(seconds=wanted.lifetime_s) if wanted.lifetime_s else None,
        idempotency_key=idempotency_key,
        request_digest=digest,
        **wanted.model_dump(include=_COPIED),
    )
    names.give(workspace, wanted.name)
    workspace.slot = hosts.free_slot(offer.host)
    change = Change(workspace, caller)
    change.begin()
    change.save()
    for volume, mount in zip(volumes, wanted.volumes, strict=True):
        attachments.add(workspace, volume, mount)
    setups.add(workspace, wanted.setup)
    audit.record(caller, "workspace.create", workspace.name, id=workspace.id, runtime=workspace.runtime)
    return workspace


def _made_earlier(caller: Caller, key: str, digest: str) -> Workspace | None:
    rows = Workspace.objects.filter(PRESENT, team=caller.team, idempotency_key=key).select_related("host")
    earlier = rows.first()
    if earlier and earlier.request_digest != digest:
        message = "This Idempotency-Key was used for a different request. Send the same body, or a new key."
        raise Conflict(message, code="idempotency_conflict")
    return earlier


def _disk_gib(image: Image, wanted: int | None) -> int:
    least = -(-image.size_bytes // GIB)
    if wanted is None:
        return max(DEFAULT_DISK_GIB, 2 * least)
    if wanted < least:
        raise Invalid(f"disk_gib: the image {image} needs at least {least}.", code="impossible_size")
    return wanted
