"""Who opened a WebSocket."""

from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from django.http.cookie import parse_cookie
from django.http.request import split_domain_port, validate_host

from accounts import callers
from accounts.models import User
from common.db import db
from common.errors import Forbidden, Unauthenticated


async def caller_of(scope: dict[str, Any], team_id: UUID | None = None) -> callers.Caller:
    """Identify a socket's caller from the bearer header, or else from the session cookie.

    With a cookie, the caller acts in `team_id` if the user belongs to that team.
    """
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return await db(callers.from_token, token)
    session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    if not session_key:
        raise Unauthenticated("Sign in, or send the header 'Authorization: Bearer KEY'.")
    if not _is_own_origin(headers.get("origin", ""), headers.get("host", "")):
        raise Forbidden("Only Roost's own pages may open a socket with the session cookie.", code="bad_origin")
    return await db(from_cookie, session_key, team_id)


def _is_own_origin(origin: str, host: str) -> bool:
    """Whether the Origin header is Roost's own.

    The port counts too: browsers send the cookie from every other port and subdomain, previews among them.
    """
    if origin in settings.CSRF_TRUSTED_ORIGINS:
        return True
    scheme = urlsplit(settings.ROOST_URL).scheme
    return origin == f"{scheme}://{host}" and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def from_cookie(session_key: str, team_id: UUID | None) -> callers.Caller:
    request = HttpRequest()
    request.session = SessionStore(session_key)
    user = auth.get_user(request)
    if not isinstance(user, User):
        raise Unauthenticated("You were signed out.")
    return callers.from_session(user, request.session, team_id)
