"""MCP over streamable HTTP. It keeps no sessions: each request brings its key, and gets a server of its own."""

import io
import json
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from accounts import callers, revocation
from accounts.callers import Caller
from billing import throttle
from common.db import db
from common.errors import Forbidden, NotFound, RoostError
from common.input_limits import read_body
from common.streams import Message, Receive, RequestBody, Scope, Send
from gateways import conventions
from gateways.mcp import INSTRUCTIONS, files, running, workspaces
from gateways.mcp.registry import Tool, text

MAX_BODY_BYTES = 8 * 2**20

_KINDS: list[type[Tool]] = [
    *(workspaces.ListWorkspaces, workspaces.CreateWorkspace, workspaces.SetWorkspaceState, workspaces.DeleteWorkspace),
    *(running.RunCommand, running.CheckCommand, running.RunCode),
    *(files.ListFiles, files.SearchFiles, files.ReadFile, files.WriteFile, files.EditFile),
    *(workspaces.TakeSnapshot, workspaces.ListSnapshots, workspaces.RestoreSnapshot, workspaces.ForkWorkspace),
    workspaces.SharePort,
]
_TOOLS = [(kind.described(), kind) for kind in _KINDS]


def _server(caller: Caller) -> Server:
    only = caller.key.tools if caller.key else []
    offered = [(tool, kind) for tool, kind in _TOOLS if kind.scope in caller.scopes and (tool.name in only or not only)]

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool for tool, _ in offered])

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            kinds = {tool.name: kind for tool, kind in offered}
            if call.name not in kinds:
                raise NotFound(f"This key has no tool named {call.name[:100]}. It has: {', '.join(kinds)}.")
            async with revocation.watching(caller):
                answer = await kinds[call.name].model_validate(call.arguments or {}).run(caller)
        except Exception as failure:
            error = conventions.as_roost_error(failure)
            return types.CallToolResult(content=[text(f"{error.code}: {error.message}")], is_error=True)
        if isinstance(answer, dict):
            answer = json.dumps(answer, cls=DjangoJSONEncoder, ensure_ascii=False)
        return types.CallToolResult(content=[text(answer)] if isinstance(answer, str) else [*answer])

    return Server("roost", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool)


async def _admit(headers: Headers) -> Caller:
    if headers.get("origin", settings.ROOST_URL) != settings.ROOST_URL:
        raise Forbidden("Another site's page cannot call Roost's tools.", code="bad_origin")
    caller = await db(callers.from_token, headers.get("authorization", "").partition(" ")[2], for_tools=True)
    await throttle.check(caller)
    return caller


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    with ExitStack() as held:
        await _serve(scope, receive, send, held)


async def _serve(scope: Scope, receive: Receive, send: Send, held: ExitStack) -> None:
    """Serve one request. Its body is read here, since the SDK would parse one of any shape."""

    async def replay() -> Message:
        return {"type": "http.request", "body": body} if (body := content.read()) else await receive()

    asgi: Any = (scope, replay, send)
    content = io.BytesIO()
    try:
        caller = await _admit(Headers(scope=scope))
        await read_body(RequestBody(scope, receive).chunks(MAX_BODY_BYTES), content, held, is_json=True)
    except Exception as failure:
        return await _refusal(conventions.as_roost_error(failure))(*asgi)
    manager = StreamableHTTPSessionManager(
        _server(caller),
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=MAX_BODY_BYTES,
    )
    async with manager.run():
        return await manager.handle_request(*asgi)


def _refusal(error: RoostError) -> JSONResponse:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": types.INVALID_REQUEST, "message": error.message}}
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    if wait_s := error.details.get("retry_after_s"):
        headers["Retry-After"] = str(wait_s)
    return JSONResponse(body, error.status, headers)
