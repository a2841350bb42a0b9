"""Changes to the image's own files. The guest's root may have made anything of them, and no start may fail for it."""

import errno
import os
from contextlib import suppress

from guest import boot, workspace
from guest.filesystem import system_files

OWN_FOLDER = "/run/roost"
_BLOCK_BYTES = 4096


def write(path: str, content: bytes) -> bool:
    """Give a file this content, and return whether it now has it. On a full disk the old file stays whole."""
    return update(path, system_files.read(path), content)


def update(path: str, old: bytes, content: bytes) -> bool:
    """Like `write`, for a caller that has just read the file's `old` content."""
    if old == content:
        return True
    if len(old) == len(content) <= _BLOCK_BYTES:  # a new file would cost a start a tenth of its time
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb", 0) as file:
            if file.write(content) == len(content):
                return True
    try:
        _replace(path, content)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EBUSY) or not workspace.current.traits.mounts_disks:
            return False
        with suppress(OSError):  # a read-only root: cover the file with one in memory
            _replace(cover := f"{OWN_FOLDER}/{os.path.basename(path)}", content)
            boot.mount(cover, path, flags=boot.MS_BIND)
    return system_files.read(path) == content


def remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _replace(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    remove(draft := f"{path}.roost-new")
    try:
        with open(draft, "xb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        remove(draft)
