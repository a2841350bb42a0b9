"""Request and response bodies that are never held whole."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypeVar

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from pydantic import BaseModel

from common.errors import RoostError, TooLarge

if TYPE_CHECKING:
    from ninja import Router  # importing it needs Django's settings

Scope = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

T = TypeVar("T")

BYTES = "application/octet-stream"
JSON_LINES = "application/x-ndjson"

_streamed_routes: list[re.Pattern[str]] = []


class RequestBody:
    """A body that is still on the wire. If the client goes away, the task that reads it is cancelled."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        headers = dict(scope["headers"])
        self.size_bytes = None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        self._receive = receive
        self._ended = asyncio.Event()
        self._gone = False
        if self.size_bytes == 0:
            self._ended.set()

    def chunks(self, limit_bytes: int) -> AsyncIterator[bytes]:
        """Iterate over the body. Raises TooLarge at once if its declared size is over the limit, else on passing it."""
        refusal = TooLarge(f"The request body may hold at most {limit_bytes} bytes here.", limit_bytes=limit_bytes)
        if self.size_bytes is not None and self.size_bytes > limit_bytes:
            raise refusal
        return self._chunks(limit_bytes, refusal)

    async def _chunks(self, left_bytes: int, refusal: TooLarge) -> AsyncIterator[bytes]:
        while not self._ended.is_set():
            message = await self._receive()
            self._gone = message["type"] == "http.disconnect"
            if not message.get("more_body"):
                self._ended.set()
            if self._gone:
                raise asyncio.CancelledError  # never let a part pass for the whole
            if chunk := message.get("body"):
                left_bytes -= len(chunk)
                if left_bytes < 0:
                    raise refusal
                yield chunk

    async def disconnected(self) -> None:
        await self._ended.wait()
        while not self._gone:
            self._gone = (await self._receive())["type"] == "http.disconnect"


def stream_route(method: str, path: str) -> None:
    """Leave the bodies of requests whose path ends in `path` (with `{parameters}`) for the view to read."""
    fixed, has_tail, _ = path.partition("{path:")
    pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", fixed)))
    # A parameter that spans slashes would match inside other routes, so that one is tied to the API's root.
    _streamed_routes.append(re.compile(f"{method} /api/v1{pattern}.+" if has_tail else f"{method} .*{pattern}"))


def is_streamed(scope: Scope) -> bool:
    return any(route.fullmatch(f"{scope['method']} {scope['path']}") for route in _streamed_routes)


def body_of(request: HttpRequest) -> RequestBody:
    """The unread body of a request to a route made with `upload` or `stream_route`."""
    return request.scope["body"]  # type: ignore[attr-defined]


def upload(router: "Router", method: str, path: str, **options: Any) -> Callable[[Any], Any]:
    """Decorate an async API view that reads raw bytes from `body_of(request)`."""
    stream_route(method, path)
    body = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
    return router.api_operation([method], path, openapi_extra={"requestBody": body}, **options)


def replies_with(content_type: str, description: str) -> dict[str, Any]:
    """The `openapi_extra` of a view that streams its reply."""
    content = {content_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"responses": {200: {"description": description, "content": content}}}


async def started(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """Wait for the first item, so that a refusal is raised while it can still be the status of the reply."""

    async def resumed() -> AsyncGenerator[T, None]:
        async with aclosing(items):
            for item in first:
                yield item
            async for item in items:
                yield item

    try:
        first = [await anext(items)]
    except StopAsyncIteration:
        first = []
    return resumed()


async def whole(data: bytes) -> AsyncGenerator[bytes, None]:
    yield data


def attachment(chunks: AsyncGenerator[bytes, None], name: str, size_bytes: int | None = None) -> StreamingHttpResponse:
    """Send a guest's bytes as a download that no browser will show or run. Every file leaves a guest this way."""
    response = StreamingHttpResponse(chunks, content_type=BYTES)
    printable = "".join(character if character.isprintable() else "_" for character in name)
    response["Content-Disposition"] = content_disposition_header(True, printable) or "attachment"
    response["Content-Security-Policy"] = "sandbox"
    response["X-Content-Type-Options"] = "nosniff"
    if size_bytes is not None:
        response["Content-Length"] = size_bytes
    return response


async def json_lines(events: AsyncGenerator[BaseModel, None]) -> StreamingHttpResponse:
    """Stream events as JSON, one a line. An error after the first becomes the last line, with the type `error`."""
    events = await started(events)

    async def lines() -> AsyncGenerator[bytes, None]:
        async with aclosing(events):
            try:
                async for event in events:
                    yield event.model_dump_json().encode() + b"\n"
            except RoostError as error:
                yield json.dumps({"type": "error", **error.as_json()}).encode() + b"\n"

    return StreamingHttpResponse(lines(), content_type=JSON_LINES, headers={"X-Accel-Buffering": "no"})


async def refuse_socket(scope: Scope, receive: Receive, send: Send) -> None:
    """Turn a WebSocket away before its handshake ends."""
    await send({"type": "websocket.close"})
