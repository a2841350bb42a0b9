"""Serves every host name under the preview wildcard: admits the visitor, wakes the workspace, and passes them on."""

import json
from contextlib import suppress
from urllib.parse import urlencode

from django.conf import settings
from django.db import OperationalError
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from accounts import revocation
from common import notices, racing
from common.connection_limit import ConnectionLimit
from common.db import db
from common.errors import Forbidden, NotFound, RoostError, Unauthenticated, Unavailable
from common.streams import Message, Receive, Scope, Send
from previews import origins, passes, proxy, visits
from previews.models import Pass
from previews.passes import Admission
from previews.proxy.exchange import BadGateway, Headers
from previews.visits import Visit
from workspaces.agent import calls
from workspaces.agent.guests import Guest

MAX_CONNECTIONS = 256
"""To one workspace. It leaves most of the agent's streams to terminals and commands."""
_POLL_EVERY_S = 60

connections = ConnectionLimit(MAX_CONNECTIONS, "A workspace's previews take {} connections at a time.", retry_after_s=1)


def serves(scope: Scope) -> bool:
    return origins.is_preview(_header(scope, b"host"))


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    reply = _Reply(scope, send)
    try:
        address = origins.address_of(_header(scope, b"host"))
        if address is None:
            raise NotFound("This is not the address of a preview, which begins with PORT-WORKSPACE_ID.")
        await _serve(Visit(scope, address), receive, reply)
    except OperationalError:
        await reply.refuse(Unavailable("Roost's database does not answer. Try again.", retry_after_s=1))
    except RoostError as error:
        await reply.refuse(error)


class _Reply:
    def __init__(self, scope: Scope, send: Send) -> None:
        self.own_headers: Headers = []
        self._scope = scope
        self._send = send
        self._started = False

    async def from_guest(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            message = message | {"headers": visits.for_browser(message["headers"]) + self.own_headers}
        self._started = True
        await self._send(message)

    async def redirect(self, url: str) -> None:
        await self._whole(302, [(b"location", url.encode("latin-1"))], "")

    async def refuse(self, error: RoostError) -> None:
        if self._scope["type"] == "websocket":
            code = 1008 if isinstance(error, Unauthenticated) else 1011
            await self._send({"type": "websocket.close", "code": code, "reason": error.message})
        elif not self._started:  # else the server cuts the reply short, which the client sees
            kind, body = b"application/json", json.dumps(error.as_json())
            if "text/html" in _header(self._scope, b"accept"):
                context = {"error": error, "dashboard": settings.ROOST_URL}
                kind, body = b"text/html; charset=utf-8", render_to_string("previews/refusal.html", context)
            headers = [(b"content-type", kind)]
            if "retry_after_s" in error.details:
                headers.append((b"retry-after", b"%d" % error.details["retry_after_s"]))
            await self._whole(error.status, headers, body)

    async def _whole(self, status: int, headers: Headers, body: str) -> None:
        headers = [*headers, *self.own_headers, (b"cache-control", b"no-store"), (b"referrer-policy", b"no-referrer")]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body.encode()})


async def _serve(visit: Visit, receive: Receive, reply: _Reply) -> None:
    try:
        admission = await db(_admit, visit)
    except Unauthenticated:
        if visit.url_token or not visit.opens_page:
            raise
        page = reverse("previews:open", args=visit.address)
        return await reply.redirect(f"{settings.ROOST_URL}{page}?{urlencode({'path': visit.path})}")
    if visit.url_token and admission.by:
        reply.own_headers = [(b"set-cookie", _cookie(admission.by))]
        if visit.opens_page:  # so that the token stays out of the address bar, where the page could read it
            return await reply.redirect(visit.address.origin + visit.path)
    with connections.slot(visit.address.workspace_id):
        async with revocation.watching(admission.caller):
            watches = [_until_ended(admission.by)] if admission.by else []
            return await racing.first(_forward(visit, admission, receive, reply), *watches)


def _admit(visit: Visit) -> Admission:
    if token := visit.url_token or visit.header_token:
        return passes.admit_token(token, visit.address)
    if visit.api_key:
        return passes.admit_key(visit.api_key, visit.address)
    if not visit.cookie_token:
        raise Unauthenticated("This preview is private. Sign in as a member of its team, or use a signed link.")
    if visit.made_by_another_site:
        raise Forbidden("Only this workspace's own pages may use its preview's cookie.", code="bad_origin")
    return passes.admit_token(visit.cookie_token, visit.address)


async def _forward(visit: Visit, admission: Admission, receive: Receive, reply: _Reply) -> None:
    by_link = admission.by and not admission.by.session_key
    guest = Guest(None if by_link else admission.caller, admission.workspace)
    await guest.wake()
    try:
        async with calls.open_with_retry(guest, "ports.dial", {"port": visit.address.port}) as (upstream, _):
            await proxy.forward(visit.for_guest, receive, reply.from_guest, upstream)
    except RoostError as error:
        if error.code == "econnrefused":
            raise BadGateway(f"Nothing listens on port {visit.address.port}.", code="port_closed") from None
        if error.code in ("econnreset", "epipe", "timeout"):
            raise BadGateway(f"The program on this port failed. {error.message}") from None
        raise


async def _until_ended(row: Pass) -> None:
    async with notices.subscribe(row.topic) as subscription:
        while True:
            await subscription.wait(min(_POLL_EVERY_S, (row.expires_at - timezone.now()).total_seconds()))
            with suppress(OperationalError):
                await db(passes.require_valid, row)


def _cookie(row: Pass) -> bytes:
    age_s = int((row.expires_at - timezone.now()).total_seconds()) + 1
    cookie = f"{visits.cookie_name()}={passes.token_of(row)}; Max-Age={age_s}; Path=/; HttpOnly; SameSite=Lax"
    return f"{cookie}{'; Secure' * origins.is_secure()}".encode()


def _header(scope: Scope, name: bytes) -> str:
    return dict(scope["headers"]).get(name, b"").decode("latin-1")
