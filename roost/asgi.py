"""The ASGI application: sends each connection to a gateway, a preview, a terminal, the API or the pages."""

import asyncio
import os
from importlib import import_module

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "roost.settings")
django.setup(set_prefix=False)

# These need Django to be set up.
from django.urls import get_resolver  # noqa: E402

from common.streams import Receive, Scope, Send  # noqa: E402
from gateways.daytona import asgi as daytona  # noqa: E402
from gateways.daytona import links  # noqa: E402
from gateways.e2b import asgi as e2b  # noqa: E402
from gateways.e2b.routing import target_of  # noqa: E402
from previews import asgi as previews  # noqa: E402
from roost.web.handlers import ApiHandler, PageHandler  # noqa: E402
from roost.web.requests import observed  # noqa: E402
from roost.web.shares import FairShares  # noqa: E402
from terminals import routing as terminals  # noqa: E402

get_resolver().check()  # imports every view now, so that streamed routes are known before the first request

api = ApiHandler()
pages = PageHandler()


@observed
@FairShares
async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if target := target_of(scope):
        scope["route"] = "e2b"
        await e2b.application(scope, receive, send, target)
    elif previews.serves(scope):
        scope["route"] = "preview"
        await previews.application(await links.translated(scope), receive, send)
    elif scope["path"].startswith("/daytona/"):
        await daytona.application(scope, receive, send)
    elif scope["type"] == "websocket":
        scope["route"] = "socket"
        await terminals.application(scope, receive, send)
    elif scope["path"].startswith("/api/"):
        await api(scope, receive, send)
    elif scope["path"] in ("/mcp", "/mcp/"):
        scope["route"] = "mcp"
        mcp = await asyncio.to_thread(import_module, "gateways.mcp.asgi")  # the SDK is slow to load, and often unused
        await mcp.application(scope, receive, send)
    else:
        await pages(scope, receive, send)
