"""A limit on how many connections each owner has open in this process."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from common.errors import RateLimited


class Seats:
    def __init__(self, count: int, refusal: str) -> None:
        """`refusal` has a `{}` for the count."""
        self._count, self._refusal = count, refusal.format(count)
        self._taken: Counter[Hashable] = Counter()

    @contextmanager
    def taken(self, owner: Hashable) -> Iterator[None]:
        if self._taken[owner] >= self._count:
            raise RateLimited(self._refusal)
        self._taken[owner] += 1
        try:
            yield
        finally:
            self._taken[owner] -= 1
            if not self._taken[owner]:
                del self._taken[owner]
