"""Warm pools: setting them, and handing their guests to new workspaces. `worker.spares` keeps them filled."""

from django.conf import settings
from django.db import connection, transaction
from pydantic import Field

from accounts import audit
from accounts.callers import Caller
from common.api import Input
from common.lookup import found
from machines.artifacts import cache
from workspaces import access
from workspaces.hosts import capacity, offers
from workspaces.models import Host, Image, Pool, Spare, Workspace
from workspaces.models.workspaces import HARDWARE
from workspaces.schemas import Cpu, DiskGib, MemoryMib, Reference, RuntimeName, WorkspaceIn

_USUAL = WorkspaceIn()


class PoolIn(Input):
    image: Reference = Field(_USUAL.image, description="The name of one that you can use, or the id of any team's")
    runtime: RuntimeName | None = None
    cpu: Cpu = _USUAL.cpu
    memory_mib: MemoryMib = _USUAL.memory_mib
    disk_gib: DiskGib | None = None
    size: int = Field(ge=0, le=256, description="How many guests to keep booted")
    host: str | None = Field(None, max_length=63)


@transaction.atomic
def put(caller: Caller, wanted: PoolIn) -> Pool:
    """Make a pool, or resize the one that has this image, runtime and size."""
    caller.require("admin")
    image = _image(caller, wanted.image)
    offer = offers.choose(
        caller, wanted.runtime, found(Host.objects, "host", name=wanted.host) if wanted.host else None
    )
    capacity.require_fits(offer.host, wanted.cpu, wanted.memory_mib)
    pool, _ = offer.host.pools.update_or_create(
        image=image,
        runtime=offer.runtime,
        cpu=wanted.cpu,
        memory_mib=wanted.memory_mib,
        disk_gib=offers.disk_gib(image, wanted.disk_gib),
        defaults={"size": wanted.size, "error": ""},
    )
    audit.record(caller, "pool.set", str(pool), id=pool.id, size=pool.size)
    return pool


def delete(caller: Caller, pool: Pool) -> None:
    caller.require("admin")
    audit.record(caller, "pool.delete", str(pool), id=pool.id)
    pool.delete()


def create_defaults(host: Host) -> None:
    """Give a new host a pool of the default image and size for each of its runtimes."""
    image = Image.objects.get(team=None, name=_USUAL.image)
    sizes = {"cpu": _USUAL.cpu, "memory_mib": _USUAL.memory_mib, "disk_gib": offers.disk_gib(image, None)}
    for runtime, facts in host.runtimes.items():
        if facts["available"] and settings.ROOST_POOL_SIZE:
            host.pools.create(image=image, runtime=runtime, size=settings.ROOST_POOL_SIZE, **sizes)


def pattern(pool: Pool) -> Workspace:
    """Build the workspace that the pool's guests can become. It is never saved."""
    sizes = _USUAL.model_dump(include=set(HARDWARE)) | {"cpu": pool.cpu, "memory_mib": pool.memory_mib}
    sizes["disk_gib"] = pool.disk_gib
    return Workspace(runtime=pool.runtime, image_key=pool.image.key, image_config=pool.image.config, **sizes)


def shape_of(workspace: Workspace) -> str:
    return cache.digest(workspace.runtime, workspace.image_key, *(getattr(workspace, name) for name in HARDWARE))


def claim(workspace: Workspace) -> bool:
    """Give a workspace that is not saved yet the id and slot of a spare that fits it, if there is one."""
    table = Spare._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"DELETE FROM {table} WHERE id = (SELECT id FROM {table} WHERE host_id = %s AND shape = %s AND ready"
            " LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id, slot",
            [workspace.host_id, shape_of(workspace)],
        )
        if spare := cursor.fetchone():
            workspace.id, workspace.slot = spare
    return bool(spare)


def _image(caller: Caller, reference: str) -> Image:
    known = Image.objects.filter(id__iexact=reference).first()
    return known or access.image(caller, reference)
