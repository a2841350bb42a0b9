"""Gives each request an id, a line in the log and a place in the metrics."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable

from prometheus_client import Gauge, Histogram

from common.streams import Message, Receive, Scope, Send
from machines.logs import request_id

log = logging.getLogger("roost.requests")
log.setLevel(logging.INFO)

Application = Callable[[Scope, Receive, Send], Awaitable[None]]

_HEADER = b"x-request-id"
_USABLE_ID = re.compile(rb"[\w.-]{8,64}")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "WEBSOCKET")
_UNLOGGED = ("healthz", "readyz", "metrics")

_replies = Histogram(
    "roost_http_reply_seconds",
    "From a request's arrival to the start of its reply",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)
_open = Gauge("roost_http_connections", "Requests and sockets in progress", ["kind"])


def observed(application: Application) -> Application:
    """Wrap an application so that each request is logged and measured.

    The application names what it served in `scope["route"]`. Only the REST API's paths are logged, since some others
    hold a token.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(_HEADER, b"")
        own_id = given.decode() if _USABLE_ID.fullmatch(given) else secrets.token_hex(8)
        request_id.set(own_id)
        started, answered = time.monotonic(), False

        async def send_observed(message: Message) -> None:
            nonlocal answered
            if not answered:
                answered = True
                status = message.get("status") or (101 if message["type"] == "websocket.accept" else 403)
                # Once the reply is on its way.
                asyncio.get_running_loop().call_soon(_record, scope, status, time.monotonic() - started)
                if message["type"] == "http.response.start":
                    message = message | {"headers": [*message["headers"], (_HEADER, own_id.encode())]}
            await send(message)

        with _open.labels(scope["type"]).track_inprogress():
            try:
                await application(scope, receive, send_observed)
            except Exception:
                if not answered:
                    _record(scope, 500, time.monotonic() - started)
                raise

    return serve


def _record(scope: Scope, status: int, duration_s: float) -> None:
    method, route = scope.get("method", "WEBSOCKET"), scope.get("route", "other")
    method = method if method in _METHODS else "OTHER"
    _replies.labels(method, route, f"{status // 100}xx").observe(duration_s)
    if route not in _UNLOGGED or status >= 400:
        facts = {"method": method, "route": route, "status": status, "duration_ms": round(duration_s * 1000, 1)}
        if scope["path"].startswith("/api/v1/") and route != "preview":
            facts["path"] = scope["path"][:200]
        log.info("request", extra=facts | {"client": (scope.get("client") or [None])[0]})
