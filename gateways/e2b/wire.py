"""E2B's conventions for errors and times."""

from typing import Annotated

from django.http import JsonResponse
from pydantic import Field

from common.errors import RoostError

ENVD_VERSION = "0.6.4"
"""The SDKs choose features by it."""

Seconds = Annotated[int, Field(ge=0, le=366 * 86400)]

_STATUSES = {"disk_full": 507, "unknown_user": 401, "quota_exceeded": 429, "unknown_image": 404}


class Gone(RoostError):
    """The sandbox is deleted or paused. The SDKs look for this status and for the words "was not found"."""

    status, code = 502, "sandbox_gone"

    def __init__(self) -> None:
        super().__init__("The sandbox was not found: the sandbox was killed or reached its end of life, or is paused.")


class Unsupported(RoostError):
    status, code = 501, "unsupported"

    def __init__(self, what: str) -> None:
        super().__init__(f"Roost does not support {what}. Its docs/reference/e2b.md lists the differences.")


def status_of(error: RoostError) -> int:
    return _STATUSES.get(error.code, 400 if error.status == 422 else error.status)


def refusal(error: RoostError) -> JsonResponse:
    wait_s = error.details.get("retry_after_s")
    headers = {"Retry-After": wait_s} if wait_s else {"Should-Retry": "false"}
    return JsonResponse({"code": status_of(error), "message": error.message}, status=status_of(error), headers=headers)
