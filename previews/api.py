"""Listening ports, and signed links to them."""

from typing import Any
from uuid import UUID

from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common.api import CreateKey, Page, Paging, Text, page
from common.db import db
from previews import passes, ports
from previews.models import Pass
from previews.origins import Address
from previews.schemas import LinkOut, PortOut, PreviewIn
from workspaces import access
from workspaces.lifecycle import create_keys

router = Router(tags=["previews"])


def _shown(link: Pass) -> dict[str, Any]:
    return vars(link) | {
        "url": passes.url_of(link),
        "private_url": f"{Address(link.workspace_id, link.port).origin}/",
        "token": passes.token_of(link),
        "created_by": link.user.email,
    }


@router.get("/workspaces/{id}/ports", response=Page[PortOut])
async def list_ports(request: ApiRequest, id: Text) -> dict[str, Any]:
    """List the ports that are listening. This does not wake the workspace: the list is empty unless it runs."""
    return {"items": await ports.listening(await db(access.workspace, request.auth, id))}


@router.post("/workspaces/{id}/previews", response={201: LinkOut})
def share_port(request: ApiRequest, id: Text, body: PreviewIn, key: CreateKey = "") -> Status[dict[str, Any]]:
    """Create a signed link to one port. Nothing needs to listen there yet."""
    workspace = access.workspace(request.auth, id, "use")
    return Status(201, _shown(create_keys.once(key, Pass, passes.share, request.auth, workspace, body)))


@router.get("/workspaces/{id}/previews", response=Page[LinkOut])
def list_preview_links(request: ApiRequest, id: Text, paging: Query[Paging]) -> dict[str, Any]:
    found = page(passes.links(access.workspace(request.auth, id, "use")), paging)
    return found | {"items": list(map(_shown, found["items"]))}


@router.delete("/workspaces/{id}/previews/{link_id}", response={204: None})
def revoke_preview_link(request: ApiRequest, id: Text, link_id: UUID) -> Status[None]:
    """Revoke a link, and close the connections that were opened with it."""
    passes.revoke(request.auth, access.workspace(request.auth, id, "use"), link_id)
    return Status(204, None)
