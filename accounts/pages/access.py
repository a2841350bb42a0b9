"""The gate in front of every dashboard page."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from asgiref.sync import iscoroutinefunction
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from accounts import callers
from accounts.models import User
from common.db import db
from common.errors import RoostError, Unauthenticated


class PageRequest(HttpRequest):
    user: User
    caller: callers.Caller


def team_page(view: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a sync or async view: require a sign-in, set `request.caller`, and show a RoostError to the user."""
    if iscoroutinefunction(view):

        @wraps(view)
        async def async_page(request: PageRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            try:
                request.caller = await db(_caller_of, request)
                return await view(request, *args, **kwargs)
            except RoostError as error:
                return await db(refusal, request, error)

        return async_page

    @wraps(view)
    def page(request: PageRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            request.caller = _caller_of(request)
            return view(request, *args, **kwargs)
        except RoostError as error:
            return refusal(request, error)

    return page


def _caller_of(request: HttpRequest) -> callers.Caller:
    if not isinstance(request.user, User):
        raise Unauthenticated("Sign in first.")
    return callers.from_session(request.user, request.session)


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def refusal(request: HttpRequest, error: RoostError) -> HttpResponse:
    """Render an error as a whole page, or for htmx as plain text, which the page shows as a toast."""
    if isinstance(error, Unauthenticated):
        if not is_htmx(request):
            return redirect_to_login(request.get_full_path())
        current_page = urlsplit(request.headers.get("HX-Current-URL", "/")).path
        return HttpResponse(status=error.status, headers={"HX-Redirect": redirect_to_login(current_page).url})
    if is_htmx(request):
        return HttpResponse(error.message, content_type="text/plain; charset=utf-8", status=error.status)
    return render(request, "refusal.html", {"error": error}, status=error.status)
