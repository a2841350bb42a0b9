"""The REST API: its routers, its credentials and its errors."""

import logging
from importlib import import_module
from typing import Any

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from accounts.auth import BearerAuth
from accounts.callers import Caller
from billing import throttle
from common.errors import Invalid, RoostError, Unauthenticated, Unavailable
from roost.web.handlers import refusal
from workspaces.agent import guests

log = logging.getLogger(__name__)

ROUTERS = [
    "workspaces.api.admin",
    "workspaces.api.capacity",
    "workspaces.api.code",
    "workspaces.api.commands",
    "workspaces.api.events",
    "workspaces.api.files",
    "workspaces.api.git",
    "workspaces.api.hosts",
    "workspaces.api.images",
    "workspaces.api.leases",
    "workspaces.api.network",
    "workspaces.api.rescue",
    "workspaces.api.services",
    "workspaces.api.setup",
    "workspaces.api.snapshots",
    "workspaces.api.unknown_files",
    "workspaces.api.volumes",
    "workspaces.api.workspaces",
    "accounts.api",
    "billing.api",
    "networking.api",
    "terminals.api",
    "terminals.ssh.api",
    "previews.api",
]
"""The modules whose `router` is served. Their order is that of the OpenAPI document."""

_ERROR_SCHEMA = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {"code": {"type": "string"}, "message": {"type": "string"}},
}
_ERROR_REPLY = {
    "description": "An error: a stable code, and a message that says what to change",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


class ApiKey(BearerAuth):
    async def authenticate(self, request: HttpRequest, token: str) -> Caller:
        match = request.resolver_match
        if match and match.route.endswith("/exec"):
            caller = await guests.identify(token, match.kwargs["id"])
        else:
            caller = await super().authenticate(request, token)
        await throttle.check(caller)
        return caller


class RoostApi(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Error"] = _ERROR_SCHEMA
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = _ERROR_REPLY
        return schema


api = RoostApi(title="Roost", version="1", urls_namespace="api", auth=ApiKey())
for name in ROUTERS:
    api.add_router("", import_module(name).router)


@api.exception_handler(RoostError)
def refuse(request: HttpRequest, error: Any) -> HttpResponse:
    return refusal(error)


@api.exception_handler(AuthenticationError)
def ask_for_key(request: HttpRequest, error: Any) -> HttpResponse:
    return refusal(Unauthenticated("Send an API key in the header 'Authorization: Bearer KEY'."))


@api.exception_handler(ValidationError)
def name_bad_fields(request: HttpRequest, error: Any) -> HttpResponse:
    def describe(problem: dict[str, Any]) -> str:
        where = problem["loc"][2:] if problem["loc"][0] == "body" else problem["loc"][1:]
        return f"{'.'.join(map(str, where)) or 'body'}: {problem['msg'].removeprefix('Value error, ')}"

    return refusal(Invalid("; ".join(map(describe, error.errors[:10]))))


@api.exception_handler(HttpError)
def refuse_unreadable(request: HttpRequest, error: Any) -> HttpResponse:
    return refusal(RoostError(f"{error}. Send one JSON object.", code="invalid_json"))


@api.exception_handler(OperationalError)
def report_outage(request: HttpRequest, error: Any) -> HttpResponse:
    log.warning("The database failed during %s %s: %s", request.method, request.path, error)
    return refusal(Unavailable("Roost's database does not answer. Try again.", retry_after_s=1))


@api.exception_handler(Exception)
def report_fault(request: HttpRequest, error: Any) -> HttpResponse:
    log.error("%s %s failed", request.method, request.path, exc_info=error)
    body = {"code": "internal_error", "message": "Roost itself failed. The operator's log has the cause."}
    return api.create_response(request, body, status=500)
