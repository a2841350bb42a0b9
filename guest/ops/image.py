"""What an image expects to find that its disk does not give it: its working folder, and its folders under /run."""

import os
import stat
from contextlib import suppress

from guest.registry import at_setup, operation
from guest.stream import Stream
from guest.wire import Message

_MAX_FOLDERS = 200
_OWN_FOLDERS = ("/run/lock", "/run/roost")
_made: set[str] = set()


@at_setup
def make_folders(settings: Message) -> None:
    """Make the image's folders, once a boot, so that a resume does not bring back what the user has removed."""
    for path, mode, uid, gid in (*settings.get("run_folders", ()), (settings.get("workdir") or "/", 0o755, 0, 0)):
        if path not in _made:
            _made.add(path)
            with suppress(OSError):  # it exists, or the disk is full or read-only
                os.makedirs(path)
                os.chown(path, uid, gid)
                os.chmod(path, mode)


@operation("image.run_folders")
async def run_folders(stream: Stream) -> Message:
    found = ((path, os.lstat(path)) for path, _, _ in os.walk("/run") if path.isprintable())
    listed = [
        (path, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
        for path, status in found
        if path not in ("/run", *_OWN_FOLDERS)
    ]
    return {"items": listed[:_MAX_FOLDERS]}
