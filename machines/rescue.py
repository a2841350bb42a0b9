"""Lets the files of disks be read with no guest: a jailed reader takes an agent's place at the relay."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

import guest
from machines import jail, loop, store
from machines.layout import Layout
from machines.runtimes.oci import stream

MAX_SECONDS = 12 * 3600
_MEMORY_BYTES = 2 * 2**30
_UNMOUNT_WAIT_S = 20


def new_copy(layout: Layout) -> IO[bytes]:
    """Make an empty file for a copy of a disk, with no name so that a crash leaves nothing."""
    copy = tempfile.TemporaryFile(dir=layout.store)  # noqa: SIM115
    os.fchown(copy.fileno(), jail.UID, jail.UID)
    return copy


def reflink(disk: Path, copy: IO[bytes], *, mounted: bool) -> None:
    """Copy a disk. Unless a frozen guest is known to have it `mounted`, wait for an unmount that is under way."""
    with nullcontext() if mounted else loop.locked(disk, read_only=True, timeout_s=_UNMOUNT_WAIT_S):
        store.clone(disk, Path(f"/proc/self/fd/{copy.fileno()}"))


def serve(layout: Layout, reader_id: str, disks: Mapping[str, int | str], **plan: object) -> None:
    """Run a jailed reader until it is no longer used. `guest.rescue.__main__` describes `disks` and `plan`."""
    python = Path(sys.executable).resolve()
    installation = Path(sys.base_prefix).resolve()
    view = jail.read_only(installation, str(installation)) + jail.read_only(Path(guest.__path__[0]), "/code/guest")
    view += ["--die-with-parent", "--chdir", "/code"]
    limits = ["prlimit", f"--as={_MEMORY_BYTES}", "--core=0", "nice"]
    reader: list[str | Path] = [python, "-S", "-X", "utf8", "-m", "guest.rescue", json.dumps({"disks": disks, **plan})]
    endpoint = layout.endpoint(reader_id)
    try:
        with stream.created(endpoint) as (stdin, stdout), suppress(subprocess.TimeoutExpired):
            stream.share(endpoint)
            subprocess.run(
                [*jail.prefix(jail.UID, *view), *limits, *reader],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                pass_fds=[each for each in disks.values() if isinstance(each, int)],
                timeout=MAX_SECONDS,
            )
    finally:
        store.remove(endpoint)
