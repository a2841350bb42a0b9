"""REST for SSH keys, and for where the gateway listens."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from accounts.callers import ApiRequest
from accounts.schemas import UserOut
from common.api import Page, Paging, page
from common.db import db
from common.errors import NotFound
from terminals.ssh import keys
from terminals.ssh.models import SshKey

router = Router(tags=["ssh"])


class SshKeyOut(Schema):
    id: UUID
    name: str
    public_key: str
    fingerprint: str
    created_at: datetime
    user: UserOut = Field(validation_alias="grant.user")
    workspace_id: UUID | None = Field(validation_alias="grant.workspace_id")
    expires_at: datetime | None = Field(validation_alias="grant.expires_at")
    last_used_at: datetime | None = Field(validation_alias="grant.last_used_at")


@router.get("/ssh", response=keys.Gateway)
async def get_gateway(request: ApiRequest) -> keys.Gateway:
    """Get the SSH gateway's address and host key."""
    if gateway := keys.gateway():
        return gateway
    raise NotFound("The SSH gateway is off. The operator turns it on with `roost up --ssh-port`.", code="ssh_off")


@router.get("/ssh-keys", response=Page[SshKeyOut])
async def list_ssh_keys(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List the team's SSH keys. Needs the scope `manage`."""
    request.auth.require("manage")
    return await db(page, keys.visible(request.auth), paging)


@router.post("/ssh-keys", response={201: SshKeyOut})
async def add_ssh_key(request: ApiRequest, body: keys.SshKeyIn) -> Status[SshKey]:
    """Add an SSH public key.

    Needs the scope `manage`. The SSH key acts as the calling key's user, and cannot outlast the calling key.
    """
    return Status(201, await db(keys.add, request.auth, body))


@router.delete("/ssh-keys/{key_id}", response={204: None})
async def remove_ssh_key(request: ApiRequest, key_id: UUID) -> Status[None]:
    """Remove an SSH key, which ends its sessions within 5 seconds."""
    await db(keys.remove, request.auth, key_id)
    return Status(204, None)
