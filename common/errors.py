"""The errors that callers see. Each has a stable code and a message that says what to change."""

from typing import Any


class RoostError(Exception):
    """An error for the caller. REST answers `{"code", "message", **details}` with `status`; pages show the message."""

    status = 400
    code = "bad_request"

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.details = details

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, **self.details}


class Unauthenticated(RoostError):
    status, code = 401, "unauthenticated"


class Forbidden(RoostError):
    status, code = 403, "forbidden"


class NotFound(RoostError):
    """There is no such thing. Another team's id gets this too, so that ids cannot be probed."""

    status, code = 404, "not_found"


class Conflict(RoostError):
    status, code = 409, "conflict"


class TooLarge(RoostError):
    status, code = 413, "too_large"


class Invalid(RoostError):
    status, code = 422, "invalid_request"


class RateLimited(RoostError):
    """The caller must slow down. The detail `retry_after_s` becomes the Retry-After header."""

    status, code = 429, "rate_limited"


class Unavailable(RoostError):
    """The platform failed, not the caller or the caller's command."""

    status, code = 503, "unavailable"
