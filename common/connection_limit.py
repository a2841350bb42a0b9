"""A limit on how many connections each owner has open in this process."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from common.errors import RateLimited


class ConnectionLimit:
    def __init__(self, limit: int, message: str, **details: Any) -> None:
        """`message` and `details` are those of the error at the limit. `message` has a `{}` for the limit."""
        self._limit, self._message, self._details = limit, message.format(limit), details
        self._open: Counter[Hashable] = Counter()

    @contextmanager
    def slot(self, owner: Hashable) -> Iterator[None]:
        """Count one connection of `owner` while the block runs, or raise RateLimited if it has too many."""
        if self._open[owner] >= self._limit:
            raise RateLimited(self._message, **self._details)
        self._open[owner] += 1
        try:
            yield
        finally:
            self._open[owner] -= 1
            if not self._open[owner]:
                del self._open[owner]
