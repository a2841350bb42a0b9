"""Leases that keep a workspace awake."""

from typing import Any
from uuid import UUID

from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common.api import Page, Paging, Text, page
from common.db import db
from workspaces import access
from workspaces.agent import guests, keep_awake
from workspaces.models import KeepAwake
from workspaces.representations import LeaseOut
from workspaces.schemas import LeaseIn

router = Router(tags=["workspaces"])


@router.post("/workspaces/{id}/leases", response={201: LeaseOut})
async def take_lease(request: ApiRequest, id: Text, body: LeaseIn | None = None) -> Status[KeepAwake]:
    """Wake the workspace, and hold off its idle timer until the lease expires or is released."""
    guest = await guests.reach(request.auth, id)
    return Status(201, await db(keep_awake.take, request.auth, guest.workspace, body or LeaseIn()))


@router.get("/workspaces/{id}/leases", response=Page[LeaseOut])
def list_leases(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    return page(keep_awake.held(access.workspace(request.auth, id)), paging)


@router.put("/workspaces/{id}/leases/{lease_id}", response=LeaseOut)
def renew_lease(request: ApiRequest, id: Text, lease_id: UUID, body: LeaseIn) -> KeepAwake:
    return keep_awake.take(request.auth, access.workspace(request.auth, id, "use"), body, lease_id)


@router.delete("/workspaces/{id}/leases/{lease_id}", response={204: None})
def release_lease(request: ApiRequest, id: Text, lease_id: UUID) -> Status[None]:
    keep_awake.release(request.auth, access.workspace(request.auth, id, "use"), lease_id)
    return Status(204, None)
