"""REST: git."""

from django.http import HttpResponseBase
from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common import streams
from common.api import Text
from workspaces.agent import guests
from workspaces.agent.git import changing, reading, schemas
from workspaces.agent.git.schemas import GitStatus

router = Router(tags=["git"])

GIT = "/workspaces/{id}/git"


@router.post(f"{GIT}/clone", response=GitStatus)
async def git_clone(request: ApiRequest, id: Text, wanted: schemas.CloneIn) -> GitStatus:
    return await changing.clone(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/init", response=GitStatus)
async def git_init(request: ApiRequest, id: Text, wanted: schemas.InitIn) -> GitStatus:
    return await changing.init(await guests.reach(request.auth, id), wanted)


@router.get(f"{GIT}/status", response=GitStatus)
async def git_status(request: ApiRequest, id: Text, wanted: Query[schemas.RepositoryIn]) -> GitStatus:
    return await reading.status(await guests.reach(request.auth, id), wanted)


@router.get(f"{GIT}/diff", openapi_extra=streams.replies_with(streams.BYTES, "A patch that `git apply` takes"))
async def git_diff(request: ApiRequest, id: Text, wanted: Query[schemas.DiffIn]) -> HttpResponseBase:
    patch = await reading.diff(await guests.reach(request.auth, id), wanted)
    return streams.attachment(streams.whole(patch), "changes.patch", len(patch))


@router.get(f"{GIT}/log", response=schemas.Commits)
async def git_log(request: ApiRequest, id: Text, wanted: Query[schemas.LogIn]) -> schemas.Commits:
    return await reading.log(await guests.reach(request.auth, id), wanted)


@router.get(f"{GIT}/branches", response=schemas.Branches)
async def git_branches(request: ApiRequest, id: Text, wanted: Query[schemas.RepositoryIn]) -> schemas.Branches:
    return await reading.branches(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/branches", response=GitStatus)
async def git_create_branch(request: ApiRequest, id: Text, wanted: schemas.BranchIn) -> GitStatus:
    return await changing.create_branch(await guests.reach(request.auth, id), wanted)


@router.delete(f"{GIT}/branches", response={204: None})
async def git_delete_branch(request: ApiRequest, id: Text, wanted: Query[schemas.DeleteBranchIn]) -> Status:
    await changing.delete_branch(await guests.reach(request.auth, id), wanted)
    return Status(204, None)


@router.post(f"{GIT}/checkout", response=GitStatus)
async def git_checkout(request: ApiRequest, id: Text, wanted: schemas.CheckoutIn) -> GitStatus:
    return await changing.checkout(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/add", response=GitStatus)
async def git_add(request: ApiRequest, id: Text, wanted: schemas.AddIn) -> GitStatus:
    return await changing.add(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/commit", response=schemas.Commit)
async def git_commit(request: ApiRequest, id: Text, wanted: schemas.CommitIn) -> schemas.Commit:
    return await changing.commit(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/push", response=GitStatus)
async def git_push(request: ApiRequest, id: Text, wanted: schemas.PushIn) -> GitStatus:
    return await changing.push(await guests.reach(request.auth, id), wanted)


@router.post(f"{GIT}/pull", response=GitStatus)
async def git_pull(request: ApiRequest, id: Text, wanted: schemas.PullIn) -> GitStatus:
    return await changing.pull(await guests.reach(request.auth, id), wanted)
