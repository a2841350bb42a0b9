"""The runtimes: `table` lists them, `base` is their interface, and each has a package."""

from functools import cache
from pkgutil import resolve_name

from machines.layout import Layout
from machines.runtimes.base import Runtime
from machines.runtimes.table import NAMES, RUNTIMES

__all__ = ["NAMES", "runtime"]


@cache
def runtime(layout: Layout, name: str) -> Runtime:
    """Return the runtime of that name. Its package is imported on first use, since only the worker runs guests."""
    return resolve_name(RUNTIMES[name].implementation)(layout)
