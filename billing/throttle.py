"""The request rate: a token bucket for each team, in the web process, so that a request costs no query."""

import math
import time
from dataclasses import dataclass
from uuid import UUID

from accounts.callers import Caller
from billing import limits
from common.db import db
from common.errors import RateLimited

LIMIT_FRESH_S = 5


@dataclass
class Bucket:
    """Holds a minute's worth of requests, and refills evenly."""

    per_minute: int | None = None
    stale_at: float = -math.inf
    spent: float = 0
    spent_at: float = 0

    def take(self, now: float) -> float:
        """Take a token and return zero, or else return the seconds until there is one."""
        if self.per_minute is None:
            return 0
        self.spent = min(max(self.spent - (now - self.spent_at) * self.per_minute / 60, 0), self.per_minute)
        self.spent_at = now
        if self.spent + 1 > self.per_minute:
            return (self.spent + 1 - self.per_minute) * 60 / self.per_minute
        self.spent += 1
        return 0


_buckets: dict[UUID, Bucket] = {}


async def check(caller: Caller) -> None:
    bucket = _buckets.setdefault(caller.team.id, Bucket())
    if (now := time.monotonic()) >= bucket.stale_at:
        bucket.per_minute = (await db(limits.of, caller.team.id)).requests_per_minute
        bucket.stale_at = now + LIMIT_FRESH_S
    if wait_s := math.ceil(bucket.take(time.monotonic())):
        raise RateLimited(
            f"Your team has used all of its {bucket.per_minute} API requests a minute. Try again in {wait_s} s, "
            "or ask a Roost admin to raise requests_per_minute.",
            retry_after_s=wait_s,
        )


def forget_limits() -> None:
    """Make a change of limits count from the next request."""
    for bucket in list(_buckets.values()):
        bucket.stale_at = -math.inf
