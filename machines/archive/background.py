"""Saving and loading archive objects in a process of their own, which yields the CPU and the disk to all others.

In the caller's threads the hashing and compressing would take the cores, and Python's lock, from its other work.
"""

import subprocess
import sys
from pathlib import Path

from machines import yielding
from machines.archive import buckets, objects
from machines.archive.buckets import ArchiveError
from machines.errors import MachineError

_OPERATIONS = {"save": objects.save, "load": objects.load}
_YIELDING = ("ionice", "--class=best-effort", "--classdata=7", sys.executable, "-Pm", yielding.__name__)
_ENDING_WITH_CALLER = ("setpriv", "--pdeathsig=KILL")  # whose lease on the files ends with it


def save(url: str, key: str, source: Path) -> None:
    _run("save", url, key, source)


def load(url: str, key: str, target: Path) -> None:
    _run("load", url, key, target)


def _run(operation: str, url: str, key: str, path: Path) -> None:
    argv = [*_ENDING_WITH_CALLER, *_YIELDING, __name__, operation, key, str(path)]
    # The URL may hold a password, and anyone can read a command line.
    done = subprocess.run(argv, input=url, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise ArchiveError(done.stdout or f"Could not {operation} {key}. The operator's log has the cause.")


def _main(operation: str, key: str, path: str) -> int:
    try:
        _OPERATIONS[operation](buckets.bucket(sys.stdin.read()), key, Path(path))
    except MachineError as error:
        print(error, end="")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
