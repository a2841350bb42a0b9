"""When a failed request is sent again, and after how long."""

import logging
import random

from roost_client.errors import BadReply, ConnectionFailed, RateLimited, RoostError, Unavailable
from roost_client.wire import Request

log = logging.getLogger("roost_client")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 8


class Retries:
    """The attempts that one request has left."""

    def __init__(self, request: Request, count: int, max_wait_s: float) -> None:
        self._request, self._count, self._max_wait_s = request, count, max_wait_s
        self.maybe_done = False
        """Whether an earlier attempt may have been carried out."""
        self.reset()

    def reset(self) -> None:
        """Start counting again, as a stream does once it has made progress."""
        self._made, self._waited_s = 0, 0.0

    def pause_after(self, error: RoostError) -> float:
        """Return the seconds to wait before the next attempt, or raise the error if there is to be none."""
        request = self._request
        allowed = _did_nothing(error) or (request.safe_to_repeat and _may_pass(error))
        if not allowed or self._made >= self._count or (request.upload and not request.upload.repeatable):
            raise error
        backoff_s = min(_FIRST_PAUSE_S * 2**self._made, _LONGEST_PAUSE_S) * random.uniform(0.75, 1)
        pause_s = max(backoff_s, error.retry_after_s or 0)
        if self._waited_s + pause_s > self._max_wait_s:
            raise error
        self._made, self._waited_s = self._made + 1, self._waited_s + pause_s
        self.maybe_done |= not _did_nothing(error)
        log.info("%s %s is tried again in %.1f s: %s", request.method, request.path, pause_s, error)
        return pause_s


def _did_nothing(error: RoostError) -> bool:
    return isinstance(error, RateLimited) or (isinstance(error, ConnectionFailed) and not error.sent)


def _may_pass(error: RoostError) -> bool:
    """Tell an outage from a verdict. A 503 with a cause of its own, such as `lost`, is final unless it names a wait."""
    if isinstance(error, BadReply):
        return error.status in (502, 504)
    return error.retry_after_s is not None or error.code in (ConnectionFailed.code, Unavailable.code)
