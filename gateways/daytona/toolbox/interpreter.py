"""The stateful Python interpreter."""

import asyncio
from contextlib import aclosing

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import Invalid
from common.input_limits import bounded_json
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from gateways.daytona.toolbox.sockets import Socket
from workspaces.agent.code import cells, contexts, schemas
from workspaces.agent.guests import Guest

router = Router()

CONTEXTS = f"{TOOLBOX}/process/interpreter/context"

_REQUEST_TIMEOUT_S = 30
_TIMED_OUT = 4008


class NewContext(Body):
    cwd: str | None = None
    language: str = "python"


class Cell(Body):
    code: str
    context_id: str | None = None
    envs: dict[str, str] | None = None
    timeout: int = 600


def _shown(context: schemas.Context) -> Json:
    facts = {"id": context.name, "cwd": context.cwd, "language": context.language, "createdAt": context.created_at}
    return facts | {"active": True}


@router.post(CONTEXTS)
async def create_context(request: ApiRequest, id: Text, wanted: NewContext) -> Json:
    return _shown(await contexts.create(await reach(request.auth, id), schemas.ContextIn(**wanted.model_dump())))


@router.get(CONTEXTS)
async def list_contexts(request: ApiRequest, id: Text) -> Json:
    """List the contexts, leaving out the default one, which has its language's name."""
    found = await contexts.list_all(await reach(request.auth, id))
    return {"contexts": [_shown(context) for context in found.items if context.name != context.language]}


@router.delete(CONTEXTS + "/{name}")
async def delete_context(request: ApiRequest, id: Text, name: Text) -> Json:
    await contexts.delete(await reach(request.auth, id), name)
    return {}


class CellSocket(Socket):
    async def serve(self, guest: Guest) -> int:
        try:
            cell = Cell.model_validate_json(bounded_json(await asyncio.wait_for(self.read(), _REQUEST_TIMEOUT_S)))
        except TimeoutError:
            raise Invalid(f"Send the code as JSON, within {_REQUEST_TIMEOUT_S} s.") from None
        wanted = schemas.CodeIn(
            code=cell.code, context=cell.context_id, env=cell.envs or {}, timeout_s=cell.timeout or None
        )
        async with aclosing(cells.stream(guest, wanted)) as events:
            async for event in events:
                match event:
                    case schemas.Printed():
                        await self.write_json(**event.model_dump())
                    case schemas.Raised():
                        await self.write_json(**event.model_dump() | {"type": "error"})
                    case schemas.Ended(reason="timeout"):
                        return _TIMED_OUT
                    case schemas.Ended() if error := cells.error_of(event.reason):
                        await self.write_json(type="error", **error.model_dump())
        return 1000
