"""`python -m machines.yielding MODULE ARGUMENT...` runs a module at the lowest priority, its imports included."""

import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path


def yield_cpu() -> None:
    """Give this process the lowest priority.

    Where the kernel shares the CPU out by session, `nice` counts only within one, so it gets a session of its own.
    """
    os.nice(19)
    os.setsid()
    with suppress(OSError):  # a kernel that does not
        Path("/proc/self/autogroup").write_text("19")


if __name__ == "__main__":
    yield_cpu()
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
