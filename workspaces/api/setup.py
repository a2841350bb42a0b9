"""REST: the set-up that `POST /workspaces` was given."""

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from workspaces import access
from workspaces.setup import requests
from workspaces.setup.schemas import SetupOut

router = Router(tags=["workspaces"])


@router.get("/workspaces/{id}/setup", response=SetupOut)
async def get_setup(request: ApiRequest, id: Text, wait: bool = True) -> SetupOut:
    """Answers once it has ended, unless told not to wait."""
    return await requests.outcome(await db(access.workspace, request.auth, id, "use"), wait=wait)


@router.post("/workspaces/{id}/setup", response=SetupOut)
async def retry_setup(request: ApiRequest, id: Text, wait: bool = True) -> SetupOut:
    """Run it again."""
    workspace = await db(access.workspace, request.auth, id, "write")
    return await requests.outcome(await db(requests.retry, request.auth, workspace), wait=wait)
