"""The routes of the terminal's sockets."""

from typing import Any

from channels.routing import URLRouter
from django.urls import path, re_path

from common.streams import refuse_socket
from terminals import tunnels
from terminals.consumers import MemberSocket, SharedSocket

_route: Any = path  # Django's types know only of views

urlpatterns = [
    _route("ws/workspaces/<str:workspace>/terminals/<str:name>", MemberSocket.as_asgi()),
    _route("ws/shares/<slug:token>", SharedSocket.as_asgi()),
    _route("ws/workspaces/<str:workspace>/exec", tunnels.command),
    _route("ws/workspaces/<str:workspace>/ports/<int:port>", tunnels.port),
]

application = URLRouter([*urlpatterns, re_path("", refuse_socket)])  # type: ignore[arg-type]
