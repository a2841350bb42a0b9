"""The agent's byte stream: two named FIFOs.

The guest holds both open for reading and writing, so neither side sees an end when the relay restarts.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machines import linux, store

_FIFOS = ("to-guest", "from-guest")


@contextmanager
def created(endpoint: Path) -> Iterator[tuple[int, int]]:
    """Make the endpoint afresh, and yield the guest's standard input and output."""
    store.remove(endpoint)
    endpoint.mkdir(parents=True)
    to_guest, from_guest = (endpoint / name for name in _FIFOS)
    os.mkfifo(to_guest)
    os.mkfifo(from_guest)
    with linux.opened(to_guest, os.O_RDWR) as stdin, linux.opened(from_guest, os.O_RDWR) as stdout:
        yield stdin, stdout


def share(endpoint: Path) -> None:
    """Let the relay in. This comes after the launch, since runsc gives its standard streams to root's group."""
    for path in (*(endpoint / name for name in _FIFOS), endpoint):
        os.chown(path, -1, endpoint.parent.stat().st_gid)
        path.chmod(0o750 if path == endpoint else 0o660)
