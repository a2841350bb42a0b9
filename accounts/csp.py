"""The Content-Security-Policy of every response that does not bring its own."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import sync_and_async_middleware

HEADER = "Content-Security-Policy"
POLICY = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
POLICY_WITH_INLINE_STYLES = f"{POLICY}; style-src 'self' 'unsafe-inline'"
"""For pages with xterm.js, which writes its colours and cell sizes into style elements."""


@sync_and_async_middleware
def middleware(get_response: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    """Add the policy to responses. A MiddlewareMixin would cost every request a switch to a thread."""

    def protect(response: HttpResponseBase) -> HttpResponseBase:
        response.setdefault(HEADER, POLICY)
        return response

    async def respond(request: HttpRequest) -> HttpResponseBase:
        return protect(await get_response(request))

    return respond if iscoroutinefunction(get_response) else lambda request: protect(get_response(request))
