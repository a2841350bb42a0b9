"""A file's extended attributes in the `user.` namespace, named without that prefix.

gVisor keeps none. There, those of an upload go into a note named after the file's size and time of modification, so
they follow it through a move or a restart, and go when its content changes.
"""

import contextlib
import errno
import json
import os
import time

from guest.filesystem import drafts

MAX_BYTES = 8192
_NAMESPACE = "user."
_NOTES = "/var/tmp/.roost-attributes-1"


def read(path: str, status: os.stat_result) -> dict[str, str]:
    with contextlib.suppress(OSError):
        if names := [name for name in os.listxattr(path) if name.startswith(_NAMESPACE) and name.isprintable()]:
            found = {name.removeprefix(_NAMESPACE): os.getxattr(path, name) for name in names}
            return {name: value[:MAX_BYTES].decode(errors="replace") for name, value in found.items()}
    try:
        with open(drafts.open_regular(_note(status), os.O_RDONLY), "rb") as note:
            return {name: str(value) for name, value in json.loads(note.read(8 * MAX_BYTES)).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def write(descriptor: int, attributes: dict[str, str]) -> None:
    """Set a file's attributes. Call it once the content is whole, since a note is named after the size and time."""
    try:
        for name, value in attributes.items():
            os.setxattr(descriptor, _NAMESPACE + name, value.encode())
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        with contextlib.suppress(FileExistsError):
            os.mkdir(_NOTES)
            os.chmod(_NOTES, 0o1777)
        os.utime(descriptor, ns=(time.time_ns(),) * 2)  # finer than the file system's own clock, so it is unique
        with open(_note(os.fstat(descriptor)), "x") as note:
            json.dump(attributes, note)


def _note(status: os.stat_result) -> str:
    return f"{_NOTES}/{status.st_mtime_ns}-{status.st_size}"
