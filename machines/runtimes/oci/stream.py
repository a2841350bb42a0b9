"""The agent's byte stream: two named FIFOs.

The guest holds both open for reading and writing, so neither side sees an end when the relay restarts.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machines import linux, store


@contextmanager
def created(endpoint: Path) -> Iterator[tuple[int, int]]:
    """Make the endpoint afresh, and yield the guest's standard input and output."""
    store.remove(endpoint)
    endpoint.mkdir(parents=True)
    services = endpoint.parent.stat().st_gid
    to_guest, from_guest = endpoint / "to-guest", endpoint / "from-guest"
    os.mkfifo(to_guest)
    os.mkfifo(from_guest)
    for path, mode in ((to_guest, 0o660), (from_guest, 0o660), (endpoint, 0o750)):
        os.chown(path, -1, services)
        path.chmod(mode)
    with linux.opened(to_guest, os.O_RDWR) as stdin, linux.opened(from_guest, os.O_RDWR) as stdout:
        yield stdin, stdout
