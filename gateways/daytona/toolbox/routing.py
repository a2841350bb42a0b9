"""The routes of the toolbox's WebSockets."""

from typing import Any

from django.urls import path

from gateways.daytona.toolbox.interpreter import CellSocket
from gateways.daytona.toolbox.ptys import PtySocket
from gateways.daytona.toolbox.sessions import LogSocket

_SOCKETS: dict[str, Any] = {
    "session/<name>/command/<command_id>/logs": LogSocket,
    "pty/create-connect": PtySocket,
    "pty/<name>/connect": PtySocket,
    "interpreter/execute": CellSocket,
}

urlpatterns = [path(f"daytona/toolbox/<id>/process/{route}", socket.as_asgi()) for route, socket in _SOCKETS.items()]
