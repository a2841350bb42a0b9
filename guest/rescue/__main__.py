"""`python -m guest.rescue DISK` serves one `files.pack` on its standard streams, and ends."""

import asyncio
import os
import posixpath
import subprocess
import sys
import zlib
from contextlib import suppress

from guest import wire
from guest.registry import Refusal, operation
from guest.rescue import needs_recovery
from guest.rescue.archive import Archive
from guest.rescue.ext4 import Disk
from guest.server import server
from guest.stream import Stream

_SEND_TIMEOUT_S = 600
"""For a caller that has stopped reading."""
_FIRST_CALL_S = 60
_GZIP = 31

_asked = asyncio.Event()


@operation("ping")
async def ping(stream: Stream) -> None:
    pass


@operation("files.pack")
async def pack(stream: Stream, path: str, name: str) -> None:
    _asked.set()
    disk = _open(sys.argv[1])
    try:
        top = disk.find(os.fsencode(posixpath.normpath(path)))
    except FileNotFoundError:
        raise Refusal("ENOENT", "The workspace has no such file or folder.") from None
    compressor, pending = zlib.compressobj(1, wbits=_GZIP), bytearray()
    for chunk in Archive(disk).pack(top, name):
        pending += compressor.compress(chunk)
        if len(pending) >= wire.CHUNK_BYTES:
            await asyncio.wait_for(stream.send(bytes(pending)), _SEND_TIMEOUT_S)
            pending.clear()
    await asyncio.wait_for(stream.send(bytes(pending) + compressor.flush()), _SEND_TIMEOUT_S)


def _open(path: str) -> Disk:
    if not os.path.getsize(path):
        raise Refusal("ENOENT", "The workspace has no disk on its host, so there is nothing to export.")
    if needs_recovery(path):  # if the journal is damaged, the rest is still worth reading
        subprocess.run(["e2fsck", "-p", "-E", "journal_only", path], stdin=subprocess.DEVNULL, close_fds=False)
    try:
        return Disk(path)
    except OSError as error:
        raise Refusal("disk_damaged", f"The disk cannot be read: {error.strerror}.") from None


async def _serve() -> None:
    server.quiesced = False
    server.listen(os.dup(0), os.dup(1))
    os.dup2(2, 1)
    with suppress(TimeoutError):
        await asyncio.wait_for(_asked.wait(), _FIRST_CALL_S)
        while not server.idle:
            await asyncio.sleep(0.1)


asyncio.run(_serve())
