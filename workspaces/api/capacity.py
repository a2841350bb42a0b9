"""How much room there is, and the warm pools."""

from collections import Counter
from typing import Any
from uuid import UUID

from django.db import transaction
from ninja import Field, Router, Schema, Status

from accounts import audit
from accounts.callers import ApiRequest, Caller
from common.api import Input, Page, Text
from common.db import db
from common.lookup import found
from workspaces import access
from workspaces.hosts import capacity, pools
from workspaces.models import Host, Pool, Spare
from workspaces.representations import Out

router = Router(tags=["capacity"])


class CapacityOut(Schema):
    host: str
    memory_limit_mib: int = Field(description="The most that the host promises to workspaces that hold memory")
    free_memory_mib: int = Field(description="What is left of that; 0 while the host is really short of memory")
    free_disk_bytes: int


class CapacityIn(Input):
    memory_limit_mib: int | None = Field(ge=0, le=2**30, description="Null is the default")


class PoolOut(Out):
    id: UUID
    host: str
    image: str
    runtime: str
    cpu: int
    memory_mib: int
    disk_gib: int
    size: int
    ready: int = Field(description="Guests that are booted and waiting")
    error: str


def _capacity(host: Host) -> CapacityOut:
    room = {"memory_limit_mib": capacity.limit_mib(host), "free_memory_mib": capacity.free_mib(host)}
    return CapacityOut(host=host.name, free_disk_bytes=host.free_bytes, **room)


def _pools(rows: list[Pool]) -> list[PoolOut]:
    ready = Counter(Spare.objects.filter(ready=True).values_list("host", "shape"))
    return [
        PoolOut.of(
            row, host=row.host.name, image=row.image.name, ready=ready[row.host_id, pools.shape_of(pools.pattern(row))]
        )
        for row in rows
    ]


@transaction.atomic
def _set_limit(caller: Caller, name: str, wanted: CapacityIn) -> Host:
    caller.require("admin")
    host = found(Host.objects, "host", name=name)
    host.memory_limit_mib = wanted.memory_limit_mib
    host.save(update_fields=["memory_limit_mib"])
    audit.record(caller, "host.capacity", host.name, memory_limit_mib=host.memory_limit_mib)
    return host


@router.get("/capacity", response=Page[CapacityOut])
async def get_capacity(request: ApiRequest) -> dict[str, Any]:
    """Get each host's free memory and disk. Your team's own limits apply as well."""
    request.auth.require("read")
    return {"items": await db(lambda: [_capacity(host) for host in Host.objects.order_by("name")])}


@router.put("/admin/hosts/{name}/capacity", response=CapacityOut)
async def set_capacity(request: ApiRequest, name: Text, body: CapacityIn) -> CapacityOut:
    """Set the most memory that a host promises to workspaces. What already runs is left alone."""
    return await db(lambda: _capacity(_set_limit(request.auth, name, body)))


@router.get("/pools", response=Page[PoolOut])
async def list_pools(request: ApiRequest) -> dict[str, Any]:
    """List the warm pools of the images that you can use. An admin sees all."""
    caller = request.auth
    caller.require("read")
    rows = Pool.objects.select_related("host", "image").order_by("created_at")
    return {
        "items": await db(
            lambda: _pools(list(rows if caller.is_admin else rows.filter(image__in=access.images(caller))))
        )
    }


@router.put("/admin/pools", response=PoolOut)
async def set_pool(request: ApiRequest, body: pools.PoolIn) -> PoolOut:
    """Make or resize the pool of an image, runtime and size. It fills in the background."""
    return await db(lambda: _pools([pools.put(request.auth, body)])[0])


@router.delete("/admin/pools/{id}", response={204: None})
async def delete_pool(request: ApiRequest, id: UUID) -> Status[None]:
    request.auth.require("admin")
    await db(lambda: pools.delete(request.auth, found(Pool.objects, "pool", pk=id)))
    return Status(204, None)
