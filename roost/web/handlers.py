"""Django's ASGI handler, changed so that a body is checked before it is read and is never spooled to disk."""

import asyncio
import io
from collections.abc import Hashable
from contextlib import ExitStack, nullcontext
from typing import Any
from weakref import WeakValueDictionary

from asgiref.sync import SyncToAsync, iscoroutinefunction, sync_to_async
from django.core import signals
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.urls import Resolver404

from accounts import callers, revocation
from common import clients, streams
from common.db import db
from common.errors import NotFound, RoostError, Unauthenticated
from common.input_limits import bounded_query, read_body
from common.streams import Receive, RequestBody, Scope, Send

SYNC_VIEWS_PER_TEAM = 4
"""Each has a thread, and holds one of the process's connections to the database."""

_sync_views: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


def refusal(error: RoostError) -> JsonResponse:
    response = JsonResponse(error.as_json(), status=error.status)
    if isinstance(error, Unauthenticated):
        response["WWW-Authenticate"] = "Bearer"
    if "retry_after_s" in error.details:
        response["Retry-After"] = error.details["retry_after_s"]
    return response


class PageHandler(ASGIHandler):
    chunk_size = 1024 * 1024
    body_limit_bytes = 1024 * 1024
    refusal = staticmethod(refusal)

    def is_streamed(self, scope: Scope) -> bool:
        return streams.is_streamed(scope)

    def holds_json(self, request: ASGIRequest) -> bool:
        """Whether the view will read the body as one JSON text."""
        return False

    def make_view_atomic(self, view: Any) -> Any:
        """Wrap a synchronous view so that it waits for one of its team's threads. Django passes each view here."""
        if iscoroutinefunction(view):
            return view

        async def in_turn(*args: Any, **kwargs: Any) -> Any:
            async with _sync_views.setdefault(clients.owner(), asyncio.Semaphore(SYNC_VIEWS_PER_TEAM)):
                return await sync_to_async(view)(*args, **kwargs)

        return in_turn

    async def admit(self, request: ASGIRequest, body: RequestBody) -> None:
        """Raise if the body should not even be read."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:  # type: ignore[override]
        await super().__call__(scope, receive, send)  # type: ignore[arg-type]

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:  # type: ignore[override]
        body = scope["body"] = RequestBody(scope, receive)
        serving = asyncio.create_task(self._serve(scope, body, send))
        leaving = asyncio.create_task(body.disconnected())
        try:
            await asyncio.wait([serving, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            serving.cancel()
            await asyncio.wait([serving])
            # In the request's own thread, so that a synchronous view's database connection returns to the pool.
            # Most requests to the API never had such a thread, and making one would cost a tenth of an exec.
            if SyncToAsync.thread_sensitive_context.get() in SyncToAsync.context_to_thread_executor:
                await sync_to_async(signals.request_finished.send)(sender=type(self))
        if not serving.cancelled():
            serving.result()

    async def _serve(self, scope: Scope, body: RequestBody, send: Send) -> None:
        with ExitStack() as held:
            response = await self._respond(scope, body, held)
        try:
            caller = scope.get("caller") if response.streaming else None
            async with revocation.watching(caller) if caller else nullcontext():
                await self.send_response(response, send)  # type: ignore[arg-type]
        except RoostError:
            pass  # too late for a status; the server cuts the reply short, which the client sees
        finally:
            # Django leaves the view's generator to the garbage collector, and with it any open guest stream.
            if close := getattr(getattr(response, "_iterator", None), "aclose", None):
                await close()
            for close in response._resource_closers:  # type: ignore[attr-defined]
                close()

    async def _respond(self, scope: Scope, body: RequestBody, held: ExitStack) -> HttpResponseBase:
        content = io.BytesIO()
        request, error_response = self.create_request(scope, content)
        if request is None:
            assert error_response is not None
            return error_response
        try:
            bounded_query(scope["query_string"])
            if body.size_bytes != 0 and not self.is_streamed(scope):
                await self.admit(request, body)
                await read_body(body.chunks(self.body_limit_bytes), content, held, is_json=self.holds_json(request))
                request._body = content.getvalue()  # or Django would apply its own, smaller limit
        except RoostError as error:
            return self.refusal(error)
        response = await self.get_response_async(request)
        if request.resolver_match:
            scope["route"] = request.resolver_match.route
        if isinstance(caller := getattr(request, "auth", None) or getattr(request, "caller", None), callers.Caller):
            scope["caller"] = caller
        return response


class ApiHandler(PageHandler):
    """Serves the API without middleware. It has no sessions or forms, and each middleware costs two thread switches."""

    body_limit_bytes = 8 * 1024 * 1024
    small_body_bytes = 16 * 1024
    """A body this small arrives with its headers. The route checks its key, which saves looking it up twice."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._call_view)

    def holds_json(self, request: ASGIRequest) -> bool:
        return True  # Ninja takes no notice of the content type

    async def admit(self, request: ASGIRequest, body: RequestBody) -> None:
        token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")[2]
        if not token or body.size_bytes is None or body.size_bytes > self.small_body_bytes:
            await db(callers.from_token, token)

    def no_route(self, request: HttpRequest, allowed: str) -> HttpResponseBase:
        """Answer a request that no view takes. If the path exists, `allowed` names the methods that it does take."""
        if not allowed:
            return refusal(NotFound("No such route. /api/v1/docs lists them."))
        error = {"code": "method_not_allowed", "message": f"This route takes {allowed}."}
        return JsonResponse(error, status=405, headers={"Allow": allowed})

    def urlconf_for(self, request: HttpRequest) -> str | None:
        """Name the module with this request's routes. None means the project's own."""
        return None

    async def _call_view(self, request: HttpRequest) -> HttpResponseBase:
        if urlconf := self.urlconf_for(request):
            request.urlconf = urlconf
        try:
            response = await self._get_response_async(request)  # type: ignore[attr-defined]
        except Resolver404:
            response = self.no_route(request, "")
        if response.status_code == 405:
            response = self.no_route(request, response["Allow"])
        response.headers.setdefault("X-Content-Type-Options", "nosniff")
        response.headers.setdefault("X-Frame-Options", "DENY")
        response.headers.setdefault("Cache-Control", "no-store")
        return response
