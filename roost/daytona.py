"""Serves what is under /daytona/."""

from django.http import HttpRequest, HttpResponseBase

from gateways.daytona import wire
from roost.handlers import ApiHandler


class DaytonaHandler(ApiHandler):
    refusal = staticmethod(wire.refusal)

    def no_route(self, request: HttpRequest, allowed: str) -> HttpResponseBase:
        return wire.refusal(wire.Unsupported(f"{request.method} {request.path[:200]}"))
