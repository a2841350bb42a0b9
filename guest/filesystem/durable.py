"""Getting a change onto the disk before it is acknowledged."""

import errno
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

DRAFT_PREFIX = ".roost-draft-"

_THREADS, _MOST_WAITING = 8, 64


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # it is on no disk, as under /proc
            raise


def sync_path(path: str) -> None:
    """Flush a file, or a folder's entries, if the user may read it."""
    with suppress(PermissionError):
        _sync_and_close(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY))


def settle(folder: str) -> None:
    """Flush a folder's entries, and raise if that or any earlier flush on its disk has failed.

    gVisor reports every fsync as a success. But the host turns a disk read-only at its first failed write, which
    making a file shows.
    """
    sync_path(folder)
    probe = os.path.join(folder, DRAFT_PREFIX + os.urandom(8).hex())
    try:
        os.close(os.open(probe, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        os.unlink(probe)
    except OSError as error:
        if error.errno in (errno.EROFS, errno.EIO):
            raise OSError(errno.EIO, "The disk could not be written to", folder) from None


class Flusher:
    """Flushes many files side by side, so that they share commits of the disk's journal. Leaving the block waits."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS)
        self._waiting: deque[Future[None]] = deque()

    def __enter__(self) -> "Flusher":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._threads.shutdown()
        if not failure:
            for flush in self._waiting:
                flush.result()

    def add(self, descriptor: int) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self._waiting.popleft().result()
        self._waiting.append(self._threads.submit(_sync_and_close, os.dup(descriptor)))


def _sync_and_close(descriptor: int) -> None:
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
