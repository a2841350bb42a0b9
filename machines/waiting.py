"""Waits for what the kernel gives no notice of."""

import time
from collections.abc import Callable

from machines.errors import MachineError


def wait_until(condition: Callable[[], object], timeout_s: float, failure: str) -> None:
    """Poll quickly at first, since most of these waits take a millisecond or two."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.001
    while not condition():
        if time.monotonic() > deadline:
            raise MachineError(failure)
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.05)
