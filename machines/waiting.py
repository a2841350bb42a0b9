"""Waits for what the kernel gives no notice of."""

import os
import select
import time
from collections.abc import Callable

from machines.errors import MachineError


def wait_until(condition: Callable[[], object], timeout_s: float, failure: str) -> None:
    """Poll until `condition` holds, or raise `MachineError(failure)` after the timeout.

    Most of these waits are short and on a start's path, so each pause is a twentieth of the wait so far.
    """
    began = time.monotonic()
    while not condition():
        if (waited_s := time.monotonic() - began) > timeout_s:
            raise MachineError(failure)
        time.sleep(min(0.001 + waited_s / 20, 0.05))


def ends_within(child_pid: int, timeout_s: float) -> bool:
    """Wait for a child to end, and return whether it did in time.

    `Popen.wait` with a timeout sleeps for up to 50 ms between checks, which is a quarter of a start.
    """
    with os.fdopen(os.pidfd_open(child_pid), "rb", buffering=0) as process:
        poll = select.poll()
        poll.register(process, select.POLLIN)
        return bool(poll.poll(timeout_s * 1000))
