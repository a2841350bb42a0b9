"""One thread at a time works on a workspace or volume. The kernel ends a lease when its holder dies."""

import fcntl
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.conf import settings


@contextmanager
def leased(row_id: UUID, *, wait: bool = False) -> Iterator[bool]:
    """Take a row's lease, and yield whether it was had.

    Each id locks its own byte of one file, so nothing needs cleaning up.
    """
    byte = struct.pack("hhqqi", fcntl.F_WRLCK, 0, row_id.int % 2**62, 1, 0)
    with (settings.LAYOUT.data_dir / "run" / "leases").open("ab") as file:
        try:
            fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, byte)
        except BlockingIOError:
            yield False
        else:
            try:
                yield True
            finally:  # a child between fork and exec would keep it held past the close
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("h", fcntl.F_UNLCK) + byte[2:])
