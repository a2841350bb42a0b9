"""The runtimes, by name."""

from functools import cache
from pkgutil import resolve_name

from machines.layout import Layout
from machines.runtimes.base import Runtime

# Imported on first use: only the worker runs guests.
_CLASSES = {
    "microvm": "machines.runtimes.microvm:MicroVM",
    "gvisor": "machines.runtimes.gvisor:GVisor",
    "container": "machines.runtimes.container:Container",
}
NAMES = tuple(_CLASSES)


@cache
def runtime(layout: Layout, name: str) -> Runtime:
    return resolve_name(_CLASSES[name])(layout)
