"""The ASGI entry of the E2B gateway: the requests that `gateways.e2b.routing` has picked out."""

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponseBase

from accounts import callers
from common.db import db
from common.streams import Receive, RequestBody, Scope, Send, refuse_socket
from gateways.e2b import ports, routing, tokens, wire
from gateways.e2b.envd import access
from roost.web.handlers import ApiHandler


class E2bHandler(ApiHandler):
    refusal = staticmethod(wire.refusal)

    def is_streamed(self, scope: Scope) -> bool:
        if scope["e2b"].port:
            return scope["path"] in ("/files", "/process.Process/StreamInput")
        return scope["method"] == "PUT" and scope["path"].startswith(routing.KEYLESS_PATHS)

    def holds_json(self, request: ASGIRequest) -> bool:
        """A call in any other encoding is refused, or holds frames, which `rpc` measures one by one."""
        return request.content_type == "application/json" or not request.path.startswith(("/process.", "/filesystem."))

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

    def urlconf_for(self, request: HttpRequest) -> str:
        return "gateways.e2b.envd.urls" if access.target_of(request).port else "gateways.e2b.api"

    def no_route(self, request: HttpRequest, allowed: str) -> HttpResponseBase:
        return wire.refusal(wire.Unsupported(f"{request.method} {request.path[:200]}"))


_handler = E2bHandler()


async def application(scope: Scope, receive: Receive, send: Send, target: routing.Target) -> None:
    scope["e2b"] = target
    if target.is_user_port:
        await ports.application(scope, receive, send)
    elif scope["type"] == "websocket":
        await refuse_socket(scope, receive, send)
    else:
        await _handler(scope, receive, send)
