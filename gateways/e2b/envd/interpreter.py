"""The code interpreter's server. As in E2B, its kernels run as root."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse

from common import streams
from common.errors import Invalid, NotFound, RoostError
from gateways import charts
from gateways.conventions import Body, Json
from gateways.e2b import wire
from gateways.e2b.envd import access
from workspaces.agent.code import cells, contexts, schemas
from workspaces.agent.guests import Guest

_DEFAULT = "default-"
"""Begins the name of a language's own context, which is made on first use."""
_ALWAYS_LISTED = ("python", "javascript")
_TABLE = "application/vnd.roost.table+json"
_FORMATS = {"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex"}
_FORMATS |= {"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf"}
_FORMATS |= {"application/json": "json", "application/javascript": "javascript"}


class Execute(Body):
    code: str
    context_id: str | None = None
    language: str | None = None
    env_vars: dict[str, str] | None = None


class NewContext(Body):
    language: str | None = None
    cwd: str | None = None


@access.view("POST")
async def execute(request: HttpRequest, guest: Guest) -> HttpResponseBase:
    wanted = Execute.model_validate_json(request.body)
    if wanted.context_id and wanted.language:
        raise Invalid("Give context_id or language, not both.")
    name = wanted.context_id or _DEFAULT + contexts.kernel_name(wanted.language or "python")
    cell = schemas.CodeIn(code=wanted.code, context=name, env=wanted.env_vars or {}, timeout_s=None)
    try:
        lines = await streams.started(_run(guest, cell))
    except NotFound:
        if not name.startswith(_DEFAULT):
            raise
        try:
            await _create(guest, NewContext(language=name.removeprefix(_DEFAULT)), name)
        except RoostError as error:
            if error.code != "context_exists":
                raise
        lines = await streams.started(_run(guest, cell))
    return StreamingHttpResponse(lines, content_type=streams.JSON_LINES, headers={"X-Accel-Buffering": "no"})


@access.view("GET", "POST")
async def all_contexts(request: HttpRequest, guest: Guest) -> HttpResponseBase:
    if request.method == "POST":
        return JsonResponse(_describe(await _create(guest, NewContext.model_validate_json(request.body or "{}"))))
    cwd = guest.workspace.image_config.get("workdir") or "/"
    listed = {_DEFAULT + name: {"id": _DEFAULT + name, "language": name, "cwd": cwd} for name in _ALWAYS_LISTED}
    listed |= {context.name: _describe(context) for context in (await contexts.list_all(guest)).items}
    return JsonResponse(list(listed.values()), safe=False)


@access.view("POST", "DELETE")
async def change_context(request: HttpRequest, guest: Guest, id: str, restart: bool) -> HttpResponseBase:
    try:
        await (contexts.restart if restart else contexts.delete)(guest, id)
    except NotFound:
        if not id.startswith(_DEFAULT):
            raise
    return JsonResponse({})


async def _create(guest: Guest, wanted: NewContext, name: str | None = None) -> schemas.Context:
    language, env = wanted.language or "python", {"ROOST_SHOW_SAVED_IMAGES": "1"}
    return await contexts.create(
        guest, schemas.ContextIn(name=name, language=language, cwd=wanted.cwd, env=env, user="root")
    )


def _describe(context: schemas.Context) -> Json:
    return {"id": context.name, "language": context.language, "cwd": context.cwd}


async def _run(guest: Guest, cell: schemas.CodeIn) -> AsyncGenerator[str, None]:
    """Run a cell and yield its events. If the client leaves, as the SDKs do at their timeout, the cell is cancelled."""
    key, begun, raised = secrets.token_hex(16), False, False
    try:
        async with aclosing(cells.stream(guest, cell, key)) as events:
            async for event in events:
                begun = True
                if line := _line(event, raised):
                    yield json.dumps(line) + "\n"
                raised |= isinstance(event, schemas.Raised)
    except (asyncio.CancelledError, GeneratorExit):
        with suppress(RoostError):
            await cells.cancel(guest, key)
        raise
    except RoostError as error:
        if isinstance(error, wire.Gone) or not begun:
            raise
        yield json.dumps({"type": "error", "name": error.code, "value": error.message, "traceback": ""}) + "\n"


def _line(event: schemas.CodeEvent, raised: bool) -> Json | None:
    match event:
        case schemas.Started():
            return {"type": "keepalive"}  # so that the headers leave now
        case schemas.Printed():
            return {"type": event.type, "text": event.text, "timestamp": time.time_ns()}
        case schemas.Shown():
            return {"type": "result", "is_main_result": event.main, **_formats(dict(event.data))}
        case schemas.Raised():
            return event.model_dump() | {"type": "error"}
        case schemas.Counted():
            return {"type": "number_of_executions", "execution_count": event.execution_count}
        case schemas.Ended() if not raised and (error := cells.error_of(event.reason)):
            return {"type": "error", **error.model_dump()}
    return None


def _formats(bundle: dict[str, Any]) -> Json:
    shown = {name: bundle.pop(mime_type) for mime_type, name in _FORMATS.items() if mime_type in bundle}
    text = shown.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        shown["text"] = text[1:-1]  # E2B shows a string without its quotes
    if chart := charts.translate(bundle.pop(charts.MIME_TYPE, None)):
        shown["chart"] = chart
    with suppress(LookupError, TypeError):
        table = bundle.pop(_TABLE)
        shown["data"] = {str(name): [row[at] for row in table["data"]] for at, name in enumerate(table["columns"])}
    return shown | ({"extra": bundle} if bundle else {})
