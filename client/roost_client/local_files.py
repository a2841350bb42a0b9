"""Files on this machine, as streams of chunks. Nothing is held whole, and a file is replaced only when complete."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

CHUNK_BYTES = 256 * 1024

LocalPath = str | os.PathLike[str]
OnProgress = Callable[[int, int | None], object]
"""Is told the bytes moved so far, and the total if that is known."""


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    """Read an open file to its end."""
    return iter(partial(file.read, CHUNK_BYTES), b"")


def read(path: Path) -> Iterator[bytes]:
    """Read a file by its name."""
    with path.open("rb") as file:
        yield from chunks_of(file)


def counted(chunks: Iterable[bytes], total_bytes: int | None, on_progress: OnProgress | None) -> Iterator[bytes]:
    """Pass chunks on, and report each once it has been taken."""
    done_bytes = 0
    for chunk in chunks:
        yield chunk
        done_bytes += len(chunk)
        if on_progress:
            on_progress(done_bytes, total_bytes)


def replace(path: Path, chunks: Iterable[bytes], mode: int | None = None) -> None:
    """Write a file under another name, and rename it when it is whole.

    Like a write in place, this follows a link, respects a read-only file, and keeps the owner and by default the mode.
    """
    old = path.stat() if path.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if old and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    mode = stat.S_IMODE(old.st_mode) if old and mode is None else mode
    target = path.resolve()
    draft = target.with_name(f".roost-draft-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o666 if mode is None else 0o600)) as file:
            file.writelines(chunks)
        if old and sys.platform != "win32":
            with suppress(PermissionError):  # only root can give a file away
                os.chown(draft, old.st_uid, old.st_gid)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
