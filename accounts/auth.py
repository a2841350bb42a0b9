"""Bearer keys for the REST API."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from accounts import callers
from common.db import db


class BearerAuth(HttpBearer):
    """Authenticates a request by its API key.

    A missing header gives ninja's AuthenticationError; a bad key gives Unauthenticated with the reason.
    """

    async def authenticate(self, request: HttpRequest, token: str) -> callers.Caller:
        return await db(callers.from_token, token)
