"""REST: the set-up that `POST /workspaces` was given."""

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.db import db
from workspaces import access
from workspaces.agent.setup import setups
from workspaces.agent.setup.schemas import SetupOut

router = Router(tags=["workspaces"])


@router.get("/workspaces/{id}/setup", response=SetupOut)
async def get_setup(request: ApiRequest, id: Text, wait: bool = True) -> SetupOut:
    """Get the outcome of the workspace's set-up. Answers once the set-up has ended, unless `wait` is false."""
    return await setups.outcome(await db(access.workspace, request.auth, id, "use"), wait=wait)


@router.post("/workspaces/{id}/setup", response=SetupOut)
async def retry_setup(request: ApiRequest, id: Text, wait: bool = True) -> SetupOut:
    """Run the workspace's set-up again."""
    workspace = await db(access.workspace, request.auth, id, "write")
    return await setups.outcome(await db(setups.retry, request.auth, workspace), wait=wait)
