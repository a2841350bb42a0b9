"""REST: getting files back, and deleting in a way that can be undone."""

from django.http import HttpResponseBase
from ninja import Query, Router

from accounts.callers import ApiRequest
from common import streams
from common.api import Text
from common.db import db
from workspaces import access
from workspaces.agent import rescue
from workspaces.api.workspaces import reply
from workspaces.lifecycle import deletion
from workspaces.representations import WorkspaceOut

router = Router(tags=["rescue"])


@router.get("/workspaces/{id}/export", openapi_extra=streams.replies_with(streams.BYTES, "A .tar.gz"))
async def export_files(request: ApiRequest, id: Text, wanted: Query[rescue.ExportIn]) -> HttpResponseBase:
    """Download a folder or file of a workspace that is not running. Its disk is read without booting it."""
    return await rescue.export(request.auth, id, wanted)


@router.put("/workspaces/{id}/deletion", response=WorkspaceOut)
async def schedule_deletion(request: ApiRequest, id: Text, wait: bool = True) -> WorkspaceOut:
    """Stop the workspace now, and delete it at `delete_at`."""
    workspace = await db(access.workspace, request.auth, id, "write")
    return await reply(await db(deletion.schedule, request.auth, workspace), wait)


@router.delete("/workspaces/{id}/deletion", response=WorkspaceOut)
async def undo_deletion(request: ApiRequest, id: Text) -> WorkspaceOut:
    workspace = await db(access.workspace, request.auth, id, "write")
    return await reply(await db(deletion.undo, request.auth, workspace), wait=False)
