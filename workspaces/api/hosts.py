"""Adding, cordoning, draining and revoking hosts. Every route needs the scope `admin`."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from accounts.callers import ApiRequest
from common.api import Input, Page, Paging, Text, page
from common.errors import NotFound
from machines.pressure.report import Disk
from workspaces import access
from workspaces.hosts import drains, membership
from workspaces.models import Host

router = Router(tags=["admin"])


class HostOut(Schema):
    id: UUID
    name: str
    state: Literal["open", "cordoned", "draining", "lost", "revoked"]
    drain_error: str = Field(description="Why the last drain stopped short")
    cpu: int
    load: float
    memory_mib: int
    held_mib: int
    free_bytes: int
    disk_state: Disk = Field(description="While `low`, the workspaces that write most are held; while `full`, all")
    short_of_memory: bool
    isolations: list[str]
    holds: dict[str, int] = Field(description="How many `workspaces` and `volumes`")
    address: str
    version: str
    last_seen_at: datetime

    @staticmethod
    def resolve_isolations(host: Host) -> list[str]:
        return [facts["isolation"] for facts in host.runtimes.values() if facts["available"]]

    @staticmethod
    def resolve_holds(host: Host) -> dict[str, int]:
        return drains.holdings(host)


class TokenIn(Input):
    life_s: int = Field(membership.TOKEN_LIFE_S, ge=1, le=membership.MAX_TOKEN_LIFE_S)


class TokenOut(Schema):
    token: str = Field(description="For `roost join`. It works once, and is shown only here")
    expires_at: datetime


@router.get("/admin/hosts", response=Page[HostOut])
def list_hosts(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    request.auth.require("admin")
    return page(Host.objects.all(), paging)


@router.post("/admin/join-tokens", response={201: TokenOut})
def create_join_token(request: ApiRequest, body: TokenIn | None = None) -> Status[TokenOut]:
    token, expires_at = membership.invite(request.auth, (body or TokenIn()).life_s)
    return Status(201, TokenOut(token=token, expires_at=expires_at))


@router.get("/admin/hosts/{host}", response=HostOut)
def get_host(request: ApiRequest, host: Text) -> Host:
    """Get a host by id or by name."""
    request.auth.require("admin")
    try:
        return access.named(Host.objects.all(), "host", host)
    except NotFound:
        raise NotFound(f"There is no host {host[:70]!r}.") from None


@router.post("/admin/hosts/{host}/{verb}", response=HostOut)
def change_host(request: ApiRequest, host: Text, verb: Literal["cordon", "uncordon", "drain", "revoke"]) -> Host:
    """Cordon, uncordon, drain or revoke a host.

    A drain goes on after the answer. It has ended when the state is `cordoned`, and worked if there is no error.
    """
    row = get_host(request, host)
    if verb == "drain":
        return drains.start(request.auth, row)
    if verb == "revoke":
        return membership.revoke(request.auth, row)
    return drains.set_cordon(request.auth, row, verb == "cordon")
