"""Who may use a sandbox from inside, and the wrapper of each such view."""

import base64
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed

from accounts.callers import Caller
from billing import throttle
from common.db import db
from common.errors import RoostError
from gateways.conventions import as_roost_error
from gateways.e2b import routing, sandboxes, signatures, tokens, wire
from gateways.e2b.models import Sandbox
from workspaces.agent import rescue
from workspaces.agent.guests import Guest

View = Callable[..., Coroutine[Any, Any, HttpResponseBase]]

_READS = {("GET", "/files"), ("POST", "/filesystem.Filesystem/Stat"), ("POST", "/filesystem.Filesystem/ListDir")}


def target_of(request: HttpRequest) -> routing.Target:
    return request.scope["e2b"]  # type: ignore[attr-defined]


def admit(request: HttpRequest) -> tuple[Caller, Sandbox]:
    sandbox = sandboxes.lookup(target_of(request).sandbox_id)
    token = request.headers.get("X-Access-Token", "")
    if request.path == "/files" and "signature" in request.GET and not token:
        operation = "write" if request.method == "POST" else "read"
        caller, sandbox_id = signatures.signer(request.GET.dict(), operation, sandbox.pk if sandbox else None)
        sandbox = sandboxes.lookup(sandbox_id)
    elif sandbox and not token and request.path.startswith("/contexts"):  # the SDKs send no other token here
        caller = tokens.holder("traffic", sandbox.pk, request.headers.get("E2B-Traffic-Access-Token", ""))
    elif sandbox:
        caller = tokens.holder("envd", sandbox.pk, token)
    if sandbox is None:
        raise wire.Gone
    caller.require("use", sandbox.pk)
    return caller, sandbox


def view(*methods: str, refusal: Callable[[RoostError], HttpResponse] = wire.refusal) -> Callable[[View], View]:
    """Decorate a view: check the method and the token, and pass the sandbox's guest as its second argument."""

    def decorate(function: View) -> View:
        @wraps(function)
        async def serve(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
            if request.method not in methods:
                return HttpResponseNotAllowed(methods)
            try:
                caller, sandbox = await db(admit, request)
                request.auth = caller  # type: ignore[attr-defined]
                await throttle.check(caller)
                return await function(request, await _reach(request, caller, sandbox), **parameters)
            except wire.Gone as error:
                return wire.refusal(error)
            except Exception as error:
                return refusal(as_roost_error(error))

        return serve

    return decorate


async def _reach(request: HttpRequest, caller: Caller, sandbox: Sandbox) -> Guest:
    """Under a spent budget a paused sandbox cannot be resumed, so its files are read from its disk."""
    workspace = sandbox.workspace
    only_reads = (request.method, request.path) in _READS
    if only_reads and sandboxes.is_paused(workspace) and await rescue.is_out_of_budget(workspace):
        await (files := rescue.Files(caller, workspace)).wake()
        return files
    return await sandboxes.reach(caller, sandbox)


def user_of(request: HttpRequest) -> str | None:
    """Return the user to act as. The name comes as a Basic credential, but proves nothing."""
    with suppress(ValueError):
        name = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "), validate=True)
        return request.GET.get("username") or name.decode().partition(":")[0] or None
    return request.GET.get("username") or None


async def health(request: HttpRequest) -> HttpResponse:
    sandbox = await db(sandboxes.lookup, target_of(request).sandbox_id)
    if sandbox is None or sandboxes.is_paused(sandbox.workspace):
        return wire.refusal(wire.Gone())
    return HttpResponse(status=204)
