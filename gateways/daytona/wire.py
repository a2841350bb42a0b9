"""Daytona's addresses and errors."""

import re

from django.conf import settings
from django.http import JsonResponse

from common.errors import RoostError
from gateways.conventions import Json

PREFIX = "/daytona/"

# With the source DAYTONA_DAEMON, these codes make the SDK raise its narrower exceptions.
_DAEMON_ERRORS = {
    "file_not_found": (404, "FILE_NOT_FOUND"),
    "permission_denied": (403, "FILE_ACCESS_DENIED"),
    "is_a_folder": (400, "INVALID_FILE_PATH"),
    "not_a_folder": (400, "INVALID_FILE_PATH"),
    "timeout": (408, "PROCESS_EXECUTION_TIMEOUT"),
    "unknown_command": (404, "PROCESS_NOT_FOUND"),
    "unknown_session": (404, "PROCESS_NOT_FOUND"),
    "unknown_terminal": (404, "PROCESS_NOT_FOUND"),
    "stdin_closed": (410, "COMMAND_ALREADY_COMPLETED"),
    "not_a_repository": (404, "GIT_REPO_NOT_FOUND"),
    "git_auth_failed": (401, "GIT_AUTH_FAILED"),
    "git_rejected": (409, "GIT_PUSH_REJECTED"),
    "git_conflict": (409, "GIT_MERGE_CONFLICT"),
}
_GIT_ERRORS = {
    "branch named .* already exists": (409, "GIT_BRANCH_EXISTS"),
    "invalid reference|branch .* not found|couldn't find remote ref": (404, "GIT_BRANCH_NOT_FOUND"),
    "repository .* (not found|does not exist)": (404, "GIT_REPO_NOT_FOUND"),
    "would be overwritten": (409, "GIT_DIRTY_WORKTREE"),
    "unable to access": (502, "GIT_TRANSPORT_FAILED"),
}


class Unsupported(RoostError):
    status, code = 501, "unsupported"

    def __init__(self, what: str) -> None:
        super().__init__(f"Roost does not support {what}. Its docs/reference/daytona.md lists the differences.")


def url(path: str) -> str:
    return f"{settings.ROOST_URL}{PREFIX}{path}"


def as_json(error: RoostError) -> Json:
    known = _DAEMON_ERRORS.get(error.code)
    if error.code in ("git_failed", "git_conflict"):
        known = next((each for words, each in _GIT_ERRORS.items() if re.search(words, error.message)), known)
    status, code = known or (400 if error.status == 422 else error.status, error.code.upper())
    source = "DAYTONA_DAEMON" if known else "DAYTONA_API"
    return {"statusCode": status, "message": error.message, "code": code, "source": source}


def refusal(error: RoostError) -> JsonResponse:
    body, wait_s = as_json(error), error.details.get("retry_after_s")
    return JsonResponse(body, status=body["statusCode"], headers={"Retry-After": wait_s} if wait_s else {})
