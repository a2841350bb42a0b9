"""Atomic writes: a file is written under another name, and takes the place of the old one when it is whole."""

import contextlib
import errno
import os
import stat

from guest.filesystem import durable

PREFIX = durable.DRAFT_PREFIX
FIRST = ".first"
"""Ends the name of a draft that replaces nothing, which is how a watch tells."""


def open_regular(path: str, flags: int, mode: int = 0o666) -> int:
    """Open a file, refusing any but a regular one: a pipe or a device could block for ever, or never end."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)
    try:
        require_regular(path, os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def require_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", path)


def beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), PREFIX + os.urandom(8).hex())


def make_parents(path: str) -> None:
    with contextlib.suppress(FileExistsError):  # a file is in the way, which the next step reports better
        os.makedirs(os.path.dirname(path), exist_ok=True)


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


class Draft:
    """A file's new content, which replaces the old on `commit`.

    Like a write in place, it follows links, respects a read-only file, and keeps the mode and the owner.
    """

    def __init__(self, path: str, mode: int | None = None) -> None:
        self.path = os.path.realpath(path)
        try:
            self._old: os.stat_result | None = os.stat(self.path)
        except FileNotFoundError:
            self._old = None
        if self._old:
            require_regular(path, self._old)
            if not os.access(self.path, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        self._mode = stat.S_IMODE(self._old.st_mode) if mode is None and self._old else mode
        self._draft = beside(self.path) + ("" if self._old else FIRST)
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self.descriptor = os.open(self._draft, flags, 0o666 if self._mode is None else 0o600)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def commit(self, flusher: durable.Flusher | None = None) -> None:
        """Put the new content in place, durably. With a `flusher`, the caller waits for that and settles the folder."""
        if self._old:
            with contextlib.suppress(PermissionError):  # only root can give a file away
                os.fchown(self.descriptor, self._old.st_uid, self._old.st_gid)
        if self._mode is not None:
            os.fchmod(self.descriptor, self._mode)
        if flusher and not self._old:  # there is no old content that must outlast a failure
            flusher.add(self.descriptor)
        else:
            durable.sync(self.descriptor)
        os.replace(self._draft, self.path)
        if not flusher:
            durable.settle(os.path.dirname(self.path))

    def close(self) -> None:
        os.close(self.descriptor)
        with contextlib.suppress(OSError):  # it has been committed, or the disk has turned read-only
            os.unlink(self._draft)


class InPlace:
    """A write at an offset, or with none at the end. It has a draft's methods, but is not atomic."""

    def __init__(self, path: str, mode: int | None, offset: int | None) -> None:
        self._folder, self._mode = os.path.dirname(os.path.realpath(path)), mode
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if offset is None else 0)
        self.descriptor = open_regular(path, flags, 0o666 if mode is None else mode)
        try:
            os.lseek(self.descriptor, offset or 0, os.SEEK_SET)
        except OSError:
            self.close()
            raise

    def commit(self) -> None:
        if self._mode is not None:
            os.fchmod(self.descriptor, self._mode)
        durable.sync(self.descriptor)
        durable.settle(self._folder)

    def close(self) -> None:
        os.close(self.descriptor)
