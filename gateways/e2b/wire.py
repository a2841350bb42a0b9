"""E2B's conventions for bodies and errors."""

import logging
from typing import Annotated, Any

import pydantic
from django.db import OperationalError
from django.http import JsonResponse
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from common.api import Input
from common.errors import Invalid, RoostError, Unavailable

log = logging.getLogger(__name__)

ENVD_VERSION = "0.6.4"
"""The SDKs choose features by it."""

Json = dict[str, Any]
Seconds = Annotated[int, Field(ge=0, le=366 * 86400)]

_STATUSES = {"disk_full": 507, "unknown_user": 401, "quota_exceeded": 429, "unknown_image": 404}


class Body(Input):
    """Fields that only a newer SDK knows are passed over."""

    model_config = ConfigDict(extra="ignore", alias_generator=to_camel, populate_by_name=True)


class Gone(RoostError):
    """The SDKs look for this status and for the words "was not found"."""

    status, code = 502, "sandbox_gone"

    def __init__(self) -> None:
        super().__init__("The sandbox was not found: the sandbox was killed or reached its end of life, or is paused.")


class Unsupported(RoostError):
    status, code = 501, "unsupported"

    def __init__(self, what: str) -> None:
        super().__init__(f"Roost does not support {what}. Its docs/e2b.md lists the differences from E2B.")


def explained(error: Exception) -> RoostError:
    if isinstance(error, RoostError):
        return error
    if isinstance(error, pydantic.ValidationError):
        return invalid(error.errors())
    if isinstance(error, OperationalError):
        return Unavailable("Roost's database does not answer. Try again.", retry_after_s=1)
    log.error("A request of E2B's SDK failed", exc_info=error)
    fault = RoostError("Roost itself failed. The operator's log has the cause.", code="internal_error")
    fault.status = 500
    return fault


def invalid(problems: list[Any]) -> Invalid:
    return Invalid("; ".join(f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in problems[:10]))


def status_of(error: RoostError) -> int:
    return _STATUSES.get(error.code, 400 if error.status == 422 else error.status)


def as_json(error: RoostError) -> Json:
    return {"code": status_of(error), "message": error.message}


def refusal(error: RoostError) -> JsonResponse:
    wait_s = error.details.get("retry_after_s")
    headers = {"Retry-After": wait_s} if wait_s else {"Should-Retry": "false"}
    return JsonResponse(as_json(error), status=status_of(error), headers=headers)
