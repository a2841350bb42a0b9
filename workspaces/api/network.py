"""A workspace's network settings and its log of connections. `PATCH /workspaces/{id}` changes the settings."""

from typing import Any

from ninja import Query, Router

from accounts.callers import ApiRequest
from common.api import Page, Paging, page
from common.db import db
from networking import connections
from networking.schemas import AllowIn, ConnectionOut, NetworkOut
from workspaces import access, network
from workspaces.lifecycle import waiting

router = Router(tags=["networking"])


@router.get("/workspaces/{id}/network", response=NetworkOut)
def get_network(request: ApiRequest, id: str) -> dict[str, Any]:
    return network.describe(access.workspace(request.auth, id))


@router.post("/workspaces/{id}/network/allow", response=NetworkOut)
async def allow_host(request: ApiRequest, id: str, body: AllowIn) -> dict[str, Any]:
    """Add a domain or range to `allow`, and take it off `deny`. Answers once that is in force."""
    workspace = await db(access.workspace, request.auth, id, "write")
    workspace = await waiting.settled(await db(network.allow, request.auth, workspace, body.host))
    return await db(network.describe, workspace)


@router.get("/workspaces/{id}/connections", response=Page[ConnectionOut])
def list_connections(
    request: ApiRequest, id: str, paging: Query[Paging], allowed: bool | None = None
) -> dict[str, Any]:
    """List outbound connections, one line for each destination and outcome.

    The list is a few seconds behind, and the newest destination comes first.
    """
    lines = connections.of(access.workspace(request.auth, id).id)
    return page(lines if allowed is None else lines.filter(allowed=allowed), paging, by="first_at")
