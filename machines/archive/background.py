"""Saving and loading archive objects in a process of their own, which yields the CPU and the disk to all others.

In the caller's threads the hashing and compressing would take the cores, and Python's lock, from its other work.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

from machines import store, yielding
from machines.archive import buckets, objects
from machines.archive.buckets import ArchiveError
from machines.errors import MachineError
from machines.layout import Layout

_YIELDING = ("ionice", "--class=best-effort", "--classdata=7", sys.executable, "-Pm", yielding.__name__)
_ENDING_WITH_CALLER = ("setpriv", "--pdeathsig=KILL")  # whose lease on the files ends with it


def save(url: str, key: str, source: Path) -> None:
    _run(url, "save", key, str(source))


def load(layout: Layout, url: str, key: str, target: Path) -> None:
    """Fetch an object into the store, short of its reserve."""
    _run(url, "load", key, str(target), str(layout.data_dir))


def load_file(layout: Layout, url: str, key: str, name: str, fd: int) -> None:
    _run(url, "load_file", key, name, str(fd), str(layout.data_dir), pass_fds=(fd,))


def _run(url: str, *arguments: str, pass_fds: tuple[int, ...] = ()) -> None:
    argv = [*_ENDING_WITH_CALLER, *_YIELDING, __name__, *arguments]
    # The URL may hold a password, and anyone can read a command line.
    done = subprocess.run(argv, input=url, stdout=subprocess.PIPE, text=True, pass_fds=pass_fds, check=False)
    if done.returncode:
        raise ArchiveError(done.stdout or "The copy broke off. The operator's log has the cause.")


def _main() -> int:
    try:
        bucket = buckets.bucket(sys.stdin.read(), store.RESERVE_BYTES)
        match sys.argv[1:]:
            case "save", key, source:
                objects.save(bucket, key, Path(source))
            case "load", key, target, data_dir:
                objects.load(bucket, key, Path(target), partial(store.has_room, Layout(Path(data_dir))))
            case "load_file", key, name, fd, data_dir:
                objects.load_file(bucket, key, name, int(fd), partial(store.has_room, Layout(Path(data_dir))))
    except MachineError as error:
        print(error, end="")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
