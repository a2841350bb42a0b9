"""Serves the requests that `gateways.e2b.routing` has picked out."""

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404

from accounts import callers
from common.db import db
from common.streams import Receive, RequestBody, Scope, Send
from gateways.e2b import ports, routing, tokens, wire
from gateways.e2b.envd import access
from roost.handlers import ApiHandler


class E2bHandler(ApiHandler):
    refusal = staticmethod(wire.refusal)

    def is_streamed(self, scope: Scope) -> bool:
        if scope["e2b"].port:
            return scope["path"] in ("/files", "/process.Process/StreamInput")
        return scope["method"] == "PUT" and scope["path"].startswith(routing.KEYLESS_PATHS)

    async def admit(self, request: ASGIRequest, body: RequestBody) -> None:
        if body.size_bytes is not None and body.size_bytes <= self.small_body_bytes:
            return
        if access.target_of(request).port:
            await db(access.admit, request)
        elif request.path.startswith("/volumecontent/"):
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            await db(tokens.holder, "volume", request.path.split("/")[2], token)
        else:
            await db(callers.from_token, request.headers.get("X-API-Key", ""))

    async def _call_view(self, request: HttpRequest) -> HttpResponseBase:
        request.urlconf = "gateways.e2b.envd.urls" if access.target_of(request).port else "gateways.e2b.api"  # type: ignore[attr-defined]
        try:
            response = await self._get_response_async(request)  # type: ignore[attr-defined]
        except Resolver404:
            response = None
        if response is None or response.status_code == 405:
            response = wire.refusal(wire.Unsupported(f"{request.method} {request.path[:200]}"))
        response.headers.setdefault("X-Content-Type-Options", "nosniff")
        response.headers.setdefault("Cache-Control", "no-store")
        return response


_handler = E2bHandler()


async def application(scope: Scope, receive: Receive, send: Send, target: routing.Target) -> None:
    scope = scope | {"e2b": target}
    if target.is_users_own:
        await ports.application(scope, receive, send)
    elif scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await _handler(scope, receive, send)
