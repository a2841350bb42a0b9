"""What the SDK raises. The class gives the kind of failure, and `code` the exact cause."""

from collections.abc import Mapping
from typing import Any


class RoostError(Exception):
    """The base of every error here."""

    code = "error"
    """A stable name for the cause, such as `quota_exceeded`."""

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: int | None = None,
        request_id: str | None = None,
        retry_after_s: float | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        """What went wrong, and what to change."""
        self.code = code or self.code
        self.status = status
        """The HTTP status, if the error came as one."""
        self.request_id = request_id
        """Finds the request in the server's log."""
        self.retry_after_s = retry_after_s
        """How long the server asked the caller to wait."""
        self.details = dict(details or {})
        """The error's other fields, such as `command_id`."""

    def __str__(self) -> str:
        return f"{self.message} [{self.code}{f', request {self.request_id}' if self.request_id else ''}]"


class NotConfigured(RoostError):
    """The address or the API key is missing or malformed. Nothing was sent."""

    code = "not_configured"


class ConnectionFailed(RoostError):
    """The server could not be reached, or the connection broke."""

    code = "unreachable"
    sent = True
    """False if the request is known not to have left this machine."""


class BadReply(RoostError):
    """Something other than Roost answered, such as a proxy or another site."""

    code = "bad_reply"


class InvalidRequest(RoostError):
    """400 or 422: an argument is wrong. The message names it."""

    code = "invalid_request"


class Unauthenticated(RoostError):
    """401: the API key is unknown, expired or revoked."""

    code = "unauthenticated"


class Forbidden(RoostError):
    """403: the key, or the user in the workspace, may not do this."""

    code = "forbidden"


class NotFound(RoostError):
    """404: there is no such thing in the key's team."""

    code = "not_found"


class Conflict(RoostError):
    """409: the present state does not allow it, as with a stopped workspace or a name that is taken."""

    code = "conflict"


class TooLarge(RoostError):
    """413: the request is over a size limit."""

    code = "too_large"


class RateLimited(RoostError):
    """429: too many requests, and the retries have run out."""

    code = "rate_limited"


class ServerError(RoostError):
    """5xx: Roost failed, not the caller or the caller's command."""

    code = "internal_error"


class Unavailable(ServerError):
    """503: a host, a guest or the database could not do the work."""

    code = "unavailable"


class CommandFailed(RoostError):
    """`ExecResult.check` found an exit code other than 0. `details` holds the whole result."""

    code = "command_failed"


class BuildFailed(RoostError):
    """An image's build failed or was cancelled. `details["build"]` is its id."""

    code = "build_failed"


_BY_STATUS: dict[int, type[RoostError]] = {
    400: InvalidRequest,
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    422: InvalidRequest,
    429: RateLimited,
    503: Unavailable,
}
# An error in the middle of a stream or a socket has a code, but no status.
_BY_CODE: dict[str, type[RoostError]] = {
    **{kind.code: kind for kind in _BY_STATUS.values()},
    **dict.fromkeys(["unknown_command", "unknown_context", "unknown_terminal", "file_not_found"], NotFound),
    **dict.fromkeys(["workspace_unreachable", "agent_failed", "lost", "host_lost"], Unavailable),
    **dict.fromkeys(["not_running", "result_lost"], Conflict),
}


def from_json(body: Mapping[str, Any], request_id: str | None, status: int | None = None) -> RoostError:
    """Make the error that Roost's `{"code", "message", ...}` stands for."""
    if status is None:
        kind = _BY_CODE.get(body["code"], RoostError)
    else:
        kind = _BY_STATUS.get(status, ServerError if status >= 500 else RoostError)
    return kind(
        body["message"],
        code=body["code"],
        status=status,
        request_id=request_id,
        retry_after_s=body.get("retry_after_s"),
        details={name: value for name, value in body.items() if name not in ("type", "code", "message")},
    )


def connection_failed(url: str, cause: object, request_id: str | None = None) -> ConnectionFailed:
    """Make the error for a connection that failed or broke. Some causes, such as timeouts, have no words."""
    reason = str(cause) or type(cause).__name__
    return ConnectionFailed(f"The connection to {url} failed: {reason}", request_id=request_id)
