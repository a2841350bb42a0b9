"""The ASGI application: sends each connection to the API, the pages or a socket's consumer."""

import asyncio
import os
from importlib import import_module

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "roost.settings")
django.setup(set_prefix=False)

# These need Django to be set up.
from channels.routing import URLRouter  # noqa: E402
from django.urls import get_resolver, re_path  # noqa: E402

from common.streams import Receive, Scope, Send  # noqa: E402
from gateways.daytona import links  # noqa: E402
from gateways.daytona.toolbox import routing as toolbox  # noqa: E402
from previews import asgi as previews  # noqa: E402
from roost import e2b  # noqa: E402
from roost.daytona import DaytonaHandler  # noqa: E402
from roost.handlers import ApiHandler, PageHandler  # noqa: E402
from roost.monitoring.requests import observed  # noqa: E402
from terminals import routing  # noqa: E402

get_resolver().check()  # imports every view now, so that streamed routes are known before the first request

api = ApiHandler()
daytona = DaytonaHandler()
pages = PageHandler()
sockets = URLRouter([*toolbox.urlpatterns, re_path("", routing.application)])


@observed
async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if target := e2b.routing.target_of(scope):
        scope["route"] = "e2b"
        await e2b.application(scope, receive, send, target)
    elif previews.serves(scope):
        scope["route"] = "preview"
        await previews.application(await links.translated(scope), receive, send)
    elif scope["type"] == "websocket":
        scope["route"] = "socket"
        await sockets(scope, receive, send)
    elif scope["path"].startswith("/api/"):
        await api(scope, receive, send)
    elif scope["path"].startswith("/daytona/"):
        await daytona(scope, receive, send)
    elif scope["path"] in ("/mcp", "/mcp/"):
        scope["route"] = "mcp"
        mcp = await asyncio.to_thread(import_module, "gateways.mcp.http")  # the SDK is slow to load, and often unused
        await mcp.application(scope, receive, send)
    else:
        await pages(scope, receive, send)
