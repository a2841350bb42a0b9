from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI

from accounts.auth import BearerAuth
from accounts.callers import Caller
from billing import throttle
from gateways import conventions
from gateways.daytona import wire
from gateways.daytona.control import config, lifecycle, listing, previews, settings, snapshots, volumes
from gateways.daytona.toolbox import files, git, interpreter, processes, ptys, sessions, system, transfer


class ApiKey(BearerAuth):
    async def __call__(self, request: HttpRequest) -> Caller:
        caller = await self.authenticate(request, request.headers.get("Authorization", "").partition(" ")[2])
        await throttle.check(caller)
        return caller


def refuse(request: HttpRequest, error: Any) -> HttpResponse:
    return wire.refusal(conventions.as_roost_error(error))


api = NinjaAPI(urls_namespace="daytona", auth=ApiKey(), openapi_url=None, docs_url=None)
lifecycle.router.get("/sandbox")(listing.list_sandboxes)  # the methods of one path must share a router
for module in (config, lifecycle, settings, previews, snapshots, volumes):
    api.add_router("", module.router)
for module in (files, git, interpreter, processes, ptys, sessions, system, transfer):
    api.add_router("", module.router)
for kind in conventions.FAILURES:
    api.add_exception_handler(kind, refuse)

urlpatterns = [path(wire.PREFIX.lstrip("/"), api.urls)]
