"""`roost mcp`: MCP on stdin and stdout, passed on to a Roost's own endpoint.

That endpoint keeps no sessions and answers each message with one JSON object. So a line in is one POST and a line
out, and the client needs no MCP library, which would bring more packages than all the rest.
"""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from typing import Any

import click
import httpx

from roost_client.cli import streams
from roost_client.credentials import Credentials
from roost_client.models import Json

_CONNECT_TIMEOUT_S = 15
_PARSE_ERROR, _INTERNAL_ERROR = -32700, -32603
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


@click.command()
def mcp() -> None:
    """Serve Roost's MCP tools on stdin and stdout, for a client that starts its servers itself."""
    asyncio.run(_serve(Credentials.find()))


async def _serve(credentials: Credentials) -> None:
    headers = credentials.headers | {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
    }
    timeout = httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S)
    async with httpx.AsyncClient(headers=headers, timeout=timeout) as http, asyncio.TaskGroup() as tasks:
        bridge = _Bridge(http, f"{credentials.url}/mcp", tasks)
        async for line in _lines():
            bridge.take(line)


async def _lines() -> AsyncIterator[bytes]:
    queue, held = streams.read_input(resizes=False), b""
    while isinstance(chunk := await queue.get(), bytes):
        *lines, held = (held + (chunk or b"\n")).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line
        if not chunk:
            return


class _Bridge:
    def __init__(self, http: httpx.AsyncClient, url: str, tasks: asyncio.TaskGroup) -> None:
        self._http, self._url, self._tasks = http, url, tasks
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._agreed_version = ""

    def take(self, line: bytes) -> None:
        """Act on a message without waiting for its answer, so that a long call holds up no other."""
        try:
            message = json.loads(line)
            method, params = str(message["method"]), dict(message.get("params") or {})
        except (ValueError, KeyError, TypeError):
            return _say(_error(None, _PARSE_ERROR, "Send one JSON-RPC request or notification a line."))
        if "id" in message:
            key = repr(message["id"])
            self._calls[key] = self._tasks.create_task(self._answer(message["id"], method, params, line))
            self._calls[key].add_done_callback(lambda _: self._calls.pop(key, None))
        elif method == "notifications/cancelled" and (call := self._calls.get(repr(params.get("requestId")))):
            call.cancel()  # which closes its connection, and so ends the work on the server
        return None  # an endpoint without sessions has no use for other notifications

    async def _answer(self, id: object, method: str, params: Json, line: bytes) -> None:
        try:
            response = await self._http.post(self._url, content=line, headers=self._headers(method, params))
        except httpx.HTTPError as cause:
            return _say(_error(id, _INTERNAL_ERROR, f"Roost at {self._url}: {str(cause) or type(cause).__name__}"))
        try:
            answer = response.json()
            if "error" not in answer:
                self._agreed_version = answer["result"].get("protocolVersion", self._agreed_version)
            return _say(answer | {"id": id})  # a refusal of the key comes without one
        except (ValueError, KeyError, TypeError, AttributeError):
            return _say(_error(id, _INTERNAL_ERROR, f"{self._url} answered {response.status_code}, not as Roost does."))

    def _headers(self, method: str, params: Json) -> dict[str, str]:
        """Repeat parts of a message as headers, as MCP over HTTP requires."""
        meta = params.get("_meta")
        version = meta.get(_VERSION_KEY) if isinstance(meta, dict) else None
        agreed = None if method == "initialize" else self._agreed_version
        fields = {"MCP-Protocol-Version": version or agreed, "Mcp-Method": method, "Mcp-Name": params.get("name")}
        return {name: _header_value(str(value)) for name, value in fields.items() if value}


def _header_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _error(id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def _say(message: Any) -> None:
    streams.write(json.dumps(message).encode() + b"\n")
