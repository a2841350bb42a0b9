"""Links to a sandbox's ports."""

from typing import Annotated

from ninja import Router
from ninja.params.functions import Query

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from gateways.conventions import Json
from gateways.daytona import links, representations, sandboxes
from gateways.daytona.control.lifecycle import SANDBOX
from previews import passes
from previews.origins import Address
from previews.schemas import Port, PreviewIn

router = Router()

PORT = SANDBOX + "/ports/{port}"


@router.get(f"{PORT}/preview-url")
async def get_preview(request: ApiRequest, id: Text, port: Port) -> Json:
    workspace = await db(sandboxes.workspace, request.auth, id, "use")
    link, sandbox = await db(links.lasting, request.auth, workspace, port), await db(sandboxes.of, workspace)
    url = links.signed_url(link) if sandbox.public else Address(workspace.id, port).origin
    return {"sandboxId": sandbox.id, "url": url, "token": passes.token_of(link)}


@router.get(f"{PORT}/signed-preview-url")
async def sign_preview(
    request: ApiRequest, id: Text, port: Port, expires_in_s: Annotated[int, Query(alias="expiresInSeconds")] = 60
) -> Json:
    workspace = await db(sandboxes.workspace, request.auth, id, "use")
    link = await db(passes.share, request.auth, workspace, PreviewIn(port=port, expires_in_s=expires_in_s))
    return {"sandboxId": id, "port": port, "url": links.signed_url(link), "token": links.token_of(link.id)}


@router.post(PORT + "/signed-preview-url/{token}/expire")
async def expire_preview(request: ApiRequest, id: Text, port: Port, token: Text) -> None:
    workspace = await db(sandboxes.workspace, request.auth, id, "use")
    await db(passes.revoke, request.auth, workspace, links.id_of(token))


@router.post(SANDBOX + "/public/{public}")
async def set_public(request: ApiRequest, id: Text, public: bool) -> Json:
    await db(links.set_public, request.auth, await db(sandboxes.workspace, request.auth, id, "write"), public)
    return await db(lambda: representations.shown(sandboxes.workspace(request.auth, id)))
