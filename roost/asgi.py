"""The ASGI application: sends each connection to the API, the pages or a socket's consumer."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "roost.settings")
django.setup(set_prefix=False)

# These need Django to be set up.
from django.urls import get_resolver  # noqa: E402

from common.streams import Receive, Scope, Send  # noqa: E402
from previews import asgi as previews  # noqa: E402
from roost import e2b  # noqa: E402
from roost.handlers import ApiHandler, PageHandler  # noqa: E402
from roost.monitoring.requests import observed  # noqa: E402
from terminals import routing  # noqa: E402

get_resolver().check()  # imports every view now, so that streamed routes are known before the first request

api = ApiHandler()
pages = PageHandler()


@observed
async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if target := e2b.routing.target_of(scope):
        scope["route"] = "e2b"
        await e2b.application(scope, receive, send, target)
    elif previews.serves(scope):
        scope["route"] = "preview"
        await previews.application(scope, receive, send)
    elif scope["type"] == "websocket":
        scope["route"] = "socket"
        await routing.application(scope, receive, send)
    elif scope["path"].startswith("/api/"):
        await api(scope, receive, send)
    else:
        await pages(scope, receive, send)
