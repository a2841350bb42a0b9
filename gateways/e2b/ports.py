"""A sandbox's own ports. Unlike a preview, one is open to whoever knows its name, unless the sandbox says otherwise."""

from contextlib import nullcontext

from accounts import revocation
from accounts.callers import Caller
from common.db import db
from common.errors import Forbidden, RoostError, Unauthenticated
from common.streams import Message, Receive, Scope, Send
from gateways.conventions import as_roost_error
from gateways.e2b import sandboxes, tokens, wire
from gateways.e2b.models import Sandbox
from gateways.e2b.routing import Target
from previews import asgi as previews
from previews import proxy, visits
from previews.origins import Address
from previews.proxy.exchange import BadGateway
from workspaces.agent import calls

_TOKEN = b"e2b-traffic-access-token"


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    started = False

    async def pass_back(message: Message) -> None:
        nonlocal started
        started = True
        if message["type"] == "http.response.start":
            message = message | {"headers": visits.for_browser(message["headers"])}
        await send(message)

    try:
        await _forward(scope, receive, pass_back)
    except Exception as error:
        refusal = wire.refusal(as_roost_error(error))
        if scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1011})
        elif not started:
            headers = [(name.lower().encode(), value.encode()) for name, value in refusal.items()]
            await send({"type": "http.response.start", "status": refusal.status_code, "headers": headers})
            await send({"type": "http.response.body", "body": refusal.content})


def _admit(target: Target, token: str) -> tuple[Caller | None, Sandbox]:
    if not target.by_name:
        raise wire.Unsupported("reaching a sandbox's own port by header, on the dashboard's origin. Use get_host")
    if (sandbox := sandboxes.lookup(target.sandbox_id)) is None:
        raise wire.Gone
    if sandbox.network.get("allowPublicTraffic", True):
        return None, sandbox
    try:
        caller = tokens.holder("traffic", sandbox.pk, token)
    except Unauthenticated:
        raise Forbidden("Send this sandbox's traffic access token in the header e2b-traffic-access-token.") from None
    caller.require("use", sandbox.pk)
    return caller, sandbox


async def _forward(scope: Scope, receive: Receive, send: Send) -> None:
    target: Target = scope["e2b"]
    caller, sandbox = await db(_admit, target, dict(scope["headers"]).get(_TOKEN, b"").decode("latin-1"))
    request: Scope = visits.Visit(scope, Address(sandbox.pk, target.port)).for_guest
    mask = sandbox.network.get("maskRequestHost", "").replace("${PORT}", str(target.port)).encode()
    request["headers"] = [
        (name, mask if mask and name == b"host" else value) for name, value in request["headers"] if name != _TOKEN
    ]
    with previews.connections.slot(sandbox.pk):
        async with revocation.watching(caller) if caller else nullcontext():
            guest = await sandboxes.reach(caller, sandbox)
            try:
                async with calls.open_with_retry(guest, "ports.dial", {"port": target.port}) as (upstream, _):
                    await proxy.forward(request, receive, send, upstream)
            except RoostError as error:
                if error.code == "econnrefused":
                    raise BadGateway(f"The sandbox is running but port is not open: {target.port}.") from None
                raise
