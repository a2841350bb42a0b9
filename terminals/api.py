"""Terminals and their share links. A terminal itself is a WebSocket, which OpenAPI cannot describe."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Router, Status
from pydantic import Field

from accounts.callers import ApiRequest
from common.api import Page, Text
from common.db import db
from terminals import protocol, shares, shells
from workspaces import access
from workspaces.representations import Out

router = Router(tags=["terminals"])


class ShareOut(Out):
    id: UUID
    terminal: str
    writable: bool
    created_at: datetime
    expires_at: datetime


class NewShareOut(ShareOut):
    url: str = Field(description="Shown only here")


@router.get("/workspaces/{id}/terminals", response=Page[protocol.Terminal])
async def list_terminals(request: ApiRequest, id: Text) -> dict[str, Any]:
    """List the open terminals. This wakes nothing, so the list is empty unless the workspace is running."""
    return {"items": await shells.running_in(request.auth, id)}


@router.delete("/workspaces/{id}/terminals/{name}", response={204: None})
async def close_terminal(request: ApiRequest, id: Text, name: Text) -> Status[None]:
    await shells.close(request.auth, id, name)
    return Status(204, None)


@router.post("/workspaces/{id}/shares", response={201: NewShareOut})
async def share_terminal(request: ApiRequest, id: Text, body: shares.ShareIn | None = None) -> Status[NewShareOut]:
    """Make a link that needs no other credential, opening the terminal if need be. It ends with this key."""
    workspace = await db(access.workspace, request.auth, id, "use")
    share, url = await shares.create(request.auth, workspace, body or shares.ShareIn())
    return Status(201, NewShareOut.of(share, url=url))


@router.get("/workspaces/{id}/shares", response=Page[ShareOut])
async def list_shares(request: ApiRequest, id: Text) -> dict[str, Any]:
    workspace = await db(access.workspace, request.auth, id, "use")
    return {"items": [ShareOut.of(share) for share in await db(list, shares.of(request.auth, workspace))]}


@router.delete("/workspaces/{id}/shares/{share_id}", response={204: None})
async def revoke_share(request: ApiRequest, id: Text, share_id: UUID) -> Status[None]:
    """Revoke a link, and disconnect whoever is using it."""
    await db(lambda: shares.revoke(request.auth, access.workspace(request.auth, id, "use"), share_id))
    return Status(204, None)
