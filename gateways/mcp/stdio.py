"""MCP on stdin and stdout, passed on to a Roost's own endpoint."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from gateways.mcp import INSTRUCTIONS

T = TypeVar("T")

_CONNECT_TIMEOUT_S = 15


async def serve(url: str, api_key: str) -> None:
    async def ask(question: Callable[[Client], Awaitable[T]]) -> T:
        """A client for each question, so that an outage fails only the calls made during it."""
        try:
            async with Client(streamable_http_client(url, http_client=http)) as client:
                return await question(client)
        except Exception as failure:
            cause: BaseException = failure
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            raise MCPError(types.INTERNAL_ERROR, f"Roost at {url}: {cause}") from None

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=(await ask(lambda client: client.list_tools())).tools)

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        result = await ask(lambda client: client.call_tool(call.name, call.arguments))
        return types.CallToolResult(content=result.content, is_error=result.is_error)

    server = Server("roost", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool)
    timeout = httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S)
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {api_key}"}, timeout=timeout) as http,
        stdio_server() as (incoming, outgoing),
    ):
        await server.run(incoming, outgoing, server.create_initialization_options())
