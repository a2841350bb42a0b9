"""`python -m guest.rescue PLAN` serves a workspace's files on its standard streams, until nobody has asked for a while.

PLAN is JSON: the workspace's `user` and `workdir`, `idle_s`, and `disks`. That has, for each mount point, the disk's
descriptor, or the reason why there is none.
"""

import asyncio
import json
import os
import subprocess
import sys
from functools import cache

from guest import activity, workspace
from guest.registry import Refusal, operation
from guest.rescue import needs_recovery
from guest.rescue.ext4 import Disk
from guest.rescue.files import Files
from guest.rescue.tree import Tree
from guest.server import server
from guest.stream import Stream

_plan = json.loads(sys.argv[1])


@operation("ping")
async def ping(stream: Stream) -> None:
    activity.touch()


@cache
def _open(mount_point: str) -> Disk:
    if isinstance(given := _plan["disks"][mount_point], str):
        raise Refusal("disk_unavailable", given)
    if needs_recovery(path := f"/proc/self/fd/{given}"):  # if the journal is damaged, the rest is still worth reading
        subprocess.run(["e2fsck", "-p", "-E", "journal_only", path], stdin=subprocess.DEVNULL, close_fds=False)
    try:
        return Disk(path)
    except OSError as error:
        raise Refusal("disk_damaged", f"The disk cannot be read: {error.strerror}.") from None


async def _serve() -> None:
    streams = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    workspace.current.user, workspace.current.workdir = _plan["user"] or "root", _plan["workdir"]
    files = Files(Tree(_plan["disks"], _open))
    operation("files.stat")(files.stat)
    operation("files.list")(files.list_folder)
    operation("files.read")(files.read)
    operation("files.pack")(files.pack)
    operation("files.export")(files.export)
    server.quiesced = False
    server.listen(*streams)
    await asyncio.sleep(_plan["idle_s"])
    # If a disk could not be had, use must not keep this reader alive: the next one may get it.
    is_whole = all(isinstance(each, int) for each in _plan["disks"].values())
    while not server.idle or (is_whole and activity.idle_s() < _plan["idle_s"]):
        await asyncio.sleep(0.5)


asyncio.run(_serve())
