"""REST: the interpreter."""

from django.http import HttpResponseBase
from ninja import Router, Status

from accounts.callers import ApiRequest
from common import streams
from common.api import IdempotencyKey, Text
from workspaces.agent import guests
from workspaces.agent.code import cells, contexts, schemas

router = Router(tags=["code"])

CODE = "/workspaces/{id}/code"
CONTEXT = CODE + "/contexts/{name}"


@router.post(CODE, response=schemas.CodeResult)
async def run_code(
    request: ApiRequest, id: Text, wanted: schemas.CodeIn, key: IdempotencyKey = None
) -> schemas.CodeResult:
    return await cells.run(await guests.reach(request.auth, id), wanted, key)


@router.post(f"{CODE}/stream", openapi_extra=streams.replies_with(streams.JSON_LINES, "One event a line"))
async def stream_code(
    request: ApiRequest, id: Text, wanted: schemas.CodeIn, key: IdempotencyKey = None
) -> HttpResponseBase:
    return await streams.json_lines(cells.stream(await guests.reach(request.auth, id), wanted, key))


@router.get(f"{CODE}/contexts", response=schemas.Contexts)
async def list_contexts(request: ApiRequest, id: Text) -> schemas.Contexts:
    return await contexts.list_all(await guests.reach(request.auth, id))


@router.post(f"{CODE}/contexts", response={201: schemas.Context})
async def create_context(request: ApiRequest, id: Text, wanted: schemas.ContextIn) -> Status:
    return Status(201, await contexts.create(await guests.reach(request.auth, id), wanted))


@router.delete(CONTEXT, response={204: None})
async def delete_context(request: ApiRequest, id: Text, name: Text) -> Status:
    await contexts.delete(await guests.reach(request.auth, id), name)
    return Status(204, None)


@router.post(f"{CONTEXT}/interrupt", response={204: None})
async def interrupt_context(request: ApiRequest, id: Text, name: Text) -> Status:
    await contexts.interrupt(await guests.reach(request.auth, id), name)
    return Status(204, None)


@router.post(f"{CONTEXT}/restart", response=schemas.Context)
async def restart_context(request: ApiRequest, id: Text, name: Text) -> schemas.Context:
    """Restart a context's kernel, which forgets every variable."""
    return await contexts.restart(await guests.reach(request.auth, id), name)
