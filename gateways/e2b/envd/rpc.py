"""The Connect protocol, in JSON: single replies, and streams of frames."""

import asyncio
import json
import struct
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.urls import URLPattern, path

from common import streams
from common.errors import Invalid, RoostError, TooLarge
from common.input_limits import bounded_json
from gateways.conventions import Body, Json, as_roost_error
from gateways.e2b import wire
from gateways.e2b.envd import access
from workspaces.agent.guests import Guest

B = TypeVar("B", bound=Body)

MAX_FRAME_BYTES = 8 * 2**20
_FRAME = struct.Struct("!BI")
_LAST = 2
_CODES = {400: "invalid_argument", 401: "unauthenticated", 403: "permission_denied", 404: "not_found"}
_CODES |= {409: "failed_precondition", 413: "invalid_argument", 429: "resource_exhausted", 501: "unimplemented"}
_CODES |= {502: "unavailable", 503: "unavailable"}

urlpatterns: list[URLPattern] = []


class Call:
    def __init__(self, request: HttpRequest, guest: Guest) -> None:
        self.request, self.guest, self.user = request, guest, access.user_of(request)

    def number(self, header: str) -> int:
        """Read a header as a whole number, or zero if it is missing."""
        text = self.request.headers.get(header, "")[:10]
        return int(text) if text.isdecimal() else 0


def unary(name: str, shape: type[B]) -> Callable[[Callable[[Call, B], Awaitable[Json | None]]], Any]:
    def register(method: Callable[[Call, B], Awaitable[Json | None]]) -> Any:
        async def serve(request: HttpRequest, guest: Guest) -> HttpResponseBase:
            _require_type(request, "application/json")
            return JsonResponse(await method(Call(request, guest), shape.model_validate_json(request.body)) or {})

        return _route(name, serve, method)

    return register


def server_streaming(
    name: str, shape: type[B], keepalive: Json
) -> Callable[[Callable[[Call, B], AsyncGenerator[Json, None]]], Any]:
    def register(method: Callable[[Call, B], AsyncGenerator[Json, None]]) -> Any:
        async def serve(request: HttpRequest, guest: Guest) -> HttpResponseBase:
            call = Call(request, guest)
            wanted = await anext(_messages(request, streams.whole(request.body), shape), None)
            if wanted is None:
                raise Invalid("The request holds no message.")
            every_s = call.number("Keepalive-Ping-Interval") or 90
            return _stream(_kept_alive(method(call, wanted), keepalive, every_s))

        return _route(name, serve, method)

    return register


def client_streaming(name: str, shape: type[B]) -> Callable[[Callable[[Call, AsyncIterator[B]], Awaitable[None]]], Any]:
    """Register a method that takes a stream from the client, and acts on its messages as they come."""

    def register(method: Callable[[Call, AsyncIterator[B]], Awaitable[None]]) -> Any:
        async def serve(request: HttpRequest, guest: Guest) -> HttpResponseBase:
            async def reply() -> AsyncGenerator[Json, None]:
                if failure:
                    raise failure
                yield {}

            failure = None
            try:
                await method(Call(request, guest), _messages(request, streams.body_of(request).chunks(2**50), shape))
            except RoostError as error:
                failure = error
            return _stream(reply())

        return _route(name, serve, method)

    return register


def _route(name: str, serve: access.View, method: Any) -> Any:
    urlpatterns.append(path(name, access.view("POST", refusal=_refusal)(serve)))
    return method


def _require_type(request: HttpRequest, content_type: str) -> None:
    if request.content_type != content_type:
        raise wire.Unsupported(f"any encoding of this call but {content_type}")


def _error(error: RoostError) -> Json:
    code = error.code if error.code in ("already_exists", "deadline_exceeded") else None
    return {"code": code or _CODES.get(wire.status_of(error), "internal"), "message": error.message}


def _refusal(error: RoostError) -> JsonResponse:
    return JsonResponse(_error(error), status=wire.status_of(error))


async def _messages(request: HttpRequest, chunks: AsyncIterable[bytes], shape: type[B]) -> AsyncIterator[B]:
    _require_type(request, "application/connect+json")
    held = bytearray()
    async for chunk in chunks:
        held += chunk
        while len(held) >= _FRAME.size:
            end = _FRAME.size + _FRAME.unpack_from(held)[1]
            if end > MAX_FRAME_BYTES:
                raise TooLarge(f"A message may hold at most {MAX_FRAME_BYTES} bytes.")
            if len(held) < end:
                break
            yield shape.model_validate_json(bounded_json(held[_FRAME.size : end]))
            del held[:end]


def _stream(messages: AsyncGenerator[Json, None]) -> StreamingHttpResponse:
    def frame(flags: int, message: Json) -> bytes:
        payload = json.dumps(message).encode()
        return _FRAME.pack(flags, len(payload)) + payload

    async def frames() -> AsyncGenerator[bytes, None]:
        async with aclosing(messages):
            try:
                async for message in messages:
                    yield frame(0, message)
            except Exception as error:
                yield frame(_LAST, {"error": _error(as_roost_error(error))})
            else:
                yield frame(_LAST, {})

    return StreamingHttpResponse(frames(), content_type="application/connect+json", headers={"X-Accel-Buffering": "no"})


async def _kept_alive(
    messages: AsyncGenerator[Json, None], keepalive: Json, every_s: int
) -> AsyncGenerator[Json, None]:
    """Pass messages on, with a keepalive in each silence.

    None comes before the first message, which the SDKs take for the start.
    """
    async with aclosing(messages):
        coming, timeout_s = asyncio.ensure_future(anext(messages, None)), None
        try:
            while True:
                if not (await asyncio.wait([coming], timeout=timeout_s))[0]:
                    yield keepalive
                elif (message := coming.result()) is None:
                    return
                else:
                    yield message
                    coming, timeout_s = asyncio.ensure_future(anext(messages, None)), every_s
        finally:
            coming.cancel()
            await asyncio.gather(coming, return_exceptions=True)
