"""The ASGI entry of the Daytona gateway: all that is under /daytona/."""

from channels.routing import URLRouter
from django.http import HttpRequest, HttpResponseBase
from django.urls import re_path

from common.streams import Receive, Scope, Send, refuse_socket
from gateways.daytona import wire
from gateways.daytona.toolbox import routing
from roost.web.handlers import ApiHandler


class DaytonaHandler(ApiHandler):
    refusal = staticmethod(wire.refusal)

    def no_route(self, request: HttpRequest, allowed: str) -> HttpResponseBase:
        return wire.refusal(wire.Unsupported(f"{request.method} {request.path[:200]}"))


_handler = DaytonaHandler()
_sockets = URLRouter([*routing.urlpatterns, re_path("", refuse_socket)])  # type: ignore[arg-type]


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        scope["route"] = "socket"
        await _sockets(scope, receive, send)
    else:
        await _handler(scope, receive, send)
