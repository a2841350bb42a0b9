"""Space that Roost takes on a file system ahead of need, and gives back when it runs short.

A threshold alone would leave nothing for the database and for guests' last writes once another program has taken all
the space at once.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from machines.cgroups import MIB
from machines.store import RESERVE_BYTES

_STEP_BYTES = 64 * MIB
_KEPT_FREE_BYTES = 192 * MIB
"""Given back in steps, so that a program that takes whatever is free does not get it all at once."""


class Reserve:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # It has no name, so no backup copies it and no crash leaves it behind.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.size_bytes = 0

    def balance(self, unwritten_bytes: int) -> int:
        """Give back or take space, so that what guests have yet to write fits. Return the room that is left after it.

        The room includes the reserve.
        """
        free_bytes = shutil.disk_usage(self._folder).free - unwritten_bytes
        room_bytes = free_bytes + self.size_bytes
        wanted_bytes = min(max(room_bytes - _KEPT_FREE_BYTES, 0) // _STEP_BYTES * _STEP_BYTES, RESERVE_BYTES)
        with suppress(OSError):  # another program was quicker, and the next look sees that
            if wanted_bytes < self.size_bytes:
                self._file.truncate(wanted_bytes)
            elif wanted_bytes > self.size_bytes and free_bytes > _KEPT_FREE_BYTES + 2 * _STEP_BYTES:
                os.posix_fallocate(self._file.fileno(), self.size_bytes, _STEP_BYTES)
        self.size_bytes = os.fstat(self._file.fileno()).st_size
        return room_bytes
