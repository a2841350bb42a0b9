"""Sweeps: periodic passes over the rows that have fallen due."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import OperationalError
from django.db.models import Model

log = logging.getLogger(__name__)


@contextmanager
def guarded(row: object) -> Iterator[None]:
    """Log a failure of the work on one row and go on, so that a bad row cannot hold up those after it.

    The row is still due, so the next sweep tries it again. An outage of the database ends the sweep.
    """
    try:
        yield
    except OperationalError:
        raise
    except Exception:
        log.exception("A sweep skipped %s", f"{row._meta.model_name} {row.pk}" if isinstance(row, Model) else row)
