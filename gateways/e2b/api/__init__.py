"""E2B's control plane. This package is also its URL configuration."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.security import APIKeyHeader

from accounts import callers
from billing import throttle
from common.db import db
from gateways.conventions import FAILURES, as_roost_error
from gateways.e2b import wire
from gateways.e2b.api import sandboxes, snapshots, templates, volumes


class ApiKey(APIKeyHeader):
    param_name = "X-API-Key"

    async def authenticate(self, request: HttpRequest, key: str | None) -> callers.Caller:
        caller = await db(callers.from_token, key or "")
        await throttle.check(caller)
        return caller


api = NinjaAPI(urls_namespace="e2b", auth=ApiKey(), openapi_url=None, docs_url=None)
for module in (sandboxes, snapshots, templates, volumes):
    api.add_router("", module.router)


def refuse(request: HttpRequest, error: Any) -> HttpResponse:
    return wire.refusal(as_roost_error(error))


for kind in FAILURES:
    api.add_exception_handler(kind, refuse)

urlpatterns = [path("", api.urls)]
