"""Reads small files of the image, such as /etc/passwd, which the guest's root may have replaced with anything."""

import os
import stat
from contextlib import suppress

MAX_BYTES = 4 * 2**20


def read(path: str) -> bytes:
    """Return up to `MAX_BYTES` of a regular file. What is missing, unreadable or of another kind reads as empty."""
    with (
        suppress(OSError),
        open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file,
    ):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return file.read(min(status.st_size, MAX_BYTES))
    return b""
