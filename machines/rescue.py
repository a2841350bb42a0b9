"""Lets the files of a disk be read with no guest: a jailed reader takes an agent's place at the relay."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import guest
from machines import jail, loop, store
from machines.layout import Layout
from machines.runtimes.oci import stream

MAX_SECONDS = 12 * 3600
_MEMORY_BYTES = 2 * 2**30
_UNMOUNT_WAIT_S = 20


@contextmanager
def copy_of(layout: Layout, disk: Path) -> Iterator[IO[bytes]]:
    """Yield a reflink of a disk, with no name so that a crash leaves nothing. It is empty if there is no such disk."""
    with tempfile.TemporaryFile(dir=layout.store) as copy:
        with suppress(FileNotFoundError), loop.locked(disk, read_only=True, timeout_s=_UNMOUNT_WAIT_S):
            store.clone(disk, Path(f"/proc/self/fd/{copy.fileno()}"))
        os.fchown(copy.fileno(), jail.UID, jail.UID)
        yield copy


def serve(layout: Layout, reader_id: str, disk: IO[bytes]) -> None:
    """Run a jailed reader on a disk, until it has answered one `files.pack` or has waited for it in vain."""
    python = Path(sys.executable).resolve()
    installation = Path(sys.base_prefix).resolve()
    view = jail.read_only(installation, str(installation)) + jail.read_only(Path(guest.__path__[0]), "/code/guest")
    view += ["--die-with-parent", "--chdir", "/code"]
    limits = ["prlimit", f"--as={_MEMORY_BYTES}", "--core=0", "nice"]
    reader: list[str | Path] = [python, "-S", "-X", "utf8", "-m", "guest.rescue", f"/proc/self/fd/{disk.fileno()}"]
    endpoint = layout.endpoint(reader_id)
    try:
        with stream.created(endpoint) as (stdin, stdout), suppress(subprocess.TimeoutExpired):
            stream.share(endpoint)
            subprocess.run(
                [*jail.prefix(jail.UID, *view), *limits, *reader],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                pass_fds=[disk.fileno()],
                timeout=MAX_SECONDS,
            )
    finally:
        store.remove(endpoint)
