"""Making a workspace: from an image, from a pool's spare, or from a snapshot."""

import hashlib
import json
from typing import Any

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from billing import quota
from common.api import Input
from common.errors import Invalid
from workspaces import access, names, network
from workspaces.agent.setup import setups
from workspaces.hosts import capacity, offers, placement, pools, slots
from workspaces.lifecycle import clocks, create_keys, requests
from workspaces.lifecycle.transitions import Change
from workspaces.models import Snapshot, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.schemas import MountIn, WorkspaceIn
from workspaces.snapshots import records
from workspaces.volumes import attachments, volumes

_COPIED = {
    *("cpu", "memory_mib", "max_processes", "disk_io_mibps", "read_only_root", "scratch_mib"),
    *("env", "labels", "idle_timeout_s", "on_idle", "archive_after_s", "on_expiry", "wake_lifetime_s"),
    *("delete_after_stop_s", "delete_after_suspend_s"),
}


@transaction.atomic
def create(caller: Caller, wanted: WorkspaceIn, idempotency_key: str = "") -> Workspace:
    """Record a new workspace, and return it in the state `starting`. A refusal leaves nothing behind."""
    caller.require("write")
    quota.lock(caller.team.id)
    digest = digest_of(wanted)
    if idempotency_key and (earlier := made_earlier(caller, idempotency_key, digest)):
        return earlier
    snapshot = records.usable(caller, wanted.snapshot, "workspace") if wanted.snapshot else None
    workspace = add(caller, wanted, idempotency_key, digest, snapshot)
    audit.record(caller, "workspace.create", workspace.name, id=workspace.id, runtime=workspace.runtime)
    return workspace


def add(
    caller: Caller,
    wanted: WorkspaceIn,
    idempotency_key: str,
    digest: str,
    snapshot: Snapshot | None = None,
    parent: Workspace | None = None,
) -> Workspace:
    """Place and record one workspace, as a fork of `parent` if given. Call it under the team's lock."""
    fields = wanted.model_dump(include=_COPIED)
    fields |= _from_snapshot(wanted, snapshot) if snapshot else _from_image(caller, wanted)
    named = [access.volume(caller, mount.volume, "write") for mount in wanted.volumes]
    family = next((volume.family for volume in named if volume.family), "")
    origin = snapshot.archive_key if snapshot else f"images/{fields['image_key']}"
    need = placement.Need(fields.pop("runtime"), fields["cpu"], fields["memory_mib"], origin)
    joins = fields.get("network", {}) | (wanted.network.model_dump(exclude_none=True) if wanted.network else {})
    host = parent.host if parent else placement.place(need, caller.team.id, named, joins.get("private_network"))
    offer = offers.choose(caller, need.runtime, host, family)
    capacity.require_fits(offer.host, fields["cpu"], fields["memory_mib"])
    capacity.require_disk_room(offer.host)
    asked = setups.with_its_secret(wanted.network, wanted.setup, fields.get("network"))
    fields["network"] = network.clean(caller, offer.runtime, asked, fields.get("network"))
    workspace = Workspace(
        team=caller.team,
        user=caller.user,
        key_id=caller.key.id if caller.key else None,
        host=offer.host,
        runtime=offer.runtime,
        isolation=offer.isolation,
        source=snapshot,
        parent=parent,
        expires_at=parent.expires_at if parent else None,
        idempotency_key=idempotency_key,
        request_digest=digest,
        **fields,
    )
    if wanted.lifetime_s:
        clocks.set_lifetime(workspace, wanted.lifetime_s)
    capacity.require_room(offer.host, workspace.memory_mib)
    if snapshot or named or not pools.claim(workspace):
        workspace.slot = slots.free_slot(offer.host)
    names.give(workspace, wanted.name)
    change = Change(workspace, caller)
    change.begin()
    change.save()
    if snapshot:
        _inherit_volumes(workspace, snapshot)
    for volume, mount in zip(named, wanted.volumes, strict=True):
        attachments.add(workspace, volume, mount)
    setups.add(workspace, wanted.setup)
    return workspace


def digest_of(wanted: Input, *more: object) -> str:
    request = json.dumps([wanted.model_dump(exclude_unset=True), *map(str, more)], sort_keys=True)
    return hashlib.sha256(request.encode()).hexdigest()


def made_earlier(caller: Caller, key: str, digest: str) -> Workspace | None:
    """Find what an earlier request with this key made, and mark it as `repeated`. Call it under the team's lock."""
    rows = Workspace.objects.filter(PRESENT, team=caller.team, idempotency_key=key).select_related("host")
    earlier = rows.first()
    require_same_request(earlier, digest)
    if earlier:
        earlier.repeated = True
        earlier.save(update_fields=["repeated"])
    return earlier


def require_same_request(earlier: Workspace | Snapshot | None, digest: str) -> None:
    if earlier and earlier.request_digest != digest:
        raise create_keys.conflict()


@transaction.atomic
def undo(caller: Caller, made: Workspace) -> None:
    """Delete a workspace, as `create` or `fork` returned it, whose request has failed and so never told its id.

    Not if an earlier request made it, nor if it has run and a repeat has been given it: it may hold their work.
    """
    quota.lock(made.team_id)
    shared = Workspace.objects.filter(pk=made.pk, repeated=True, started_at__isnull=False)
    if not made.repeated and not shared.exists():
        requests.request(caller, made, "delete")


def _from_image(caller: Caller, wanted: WorkspaceIn) -> dict[str, Any]:
    image = access.image(caller, wanted.image)
    fields = {"image": image.name, "image_key": image.key, "image_config": image.config}
    return fields | {"runtime": wanted.runtime, "disk_gib": offers.disk_gib(image, wanted.disk_gib)}


def _from_snapshot(wanted: WorkspaceIn, snapshot: Snapshot) -> dict[str, Any]:
    saved = snapshot.settings
    given = wanted.model_dump(include=saved.keys() - {"network"}, exclude_unset=True, exclude_none=True)
    for name in ("image", "runtime"):
        if given.pop(name, saved[name]).lower() != saved[name]:
            raise Invalid(f"{name}: the snapshot's is {saved[name]}. Leave it out.", code="wrong_snapshot")
    if given.get("disk_gib", saved["disk_gib"]) < saved["disk_gib"]:
        raise Invalid(f"disk_gib: the snapshot needs at least {saved['disk_gib']}.", code="impossible_size")
    return saved | given | {"env": saved["env"] | wanted.env}


def _inherit_volumes(workspace: Workspace, snapshot: Snapshot) -> None:
    """Attach copies of the snapshot's volumes.

    A fork shares what its parent only reads, since nobody can write to that meanwhile.
    """
    for disk in snapshot.disks:
        mount = MountIn(path=disk["path"], read_only=disk["read_only"])
        if workspace.parent and mount.read_only:
            shared = workspace.parent.attachments.get(volume=disk["id"])
            attachments.add(workspace, shared.volume, mount, deletes_volume=shared.deletes_volume)
        else:
            attachments.add(workspace, volumes.copy_for(workspace, snapshot, disk), mount, deletes_volume=True)
