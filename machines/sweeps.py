"""Keeps a loop over guests or files going when one item is bad."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def guarded(action: str, item: object) -> Iterator[None]:
    """Log a failure of the block and go on, so that one item cannot hold up those after it."""
    try:
        yield
    except Exception:
        log.exception("Could not %s %s", action, item)
