"""One guest during a shortage: what it has taken since the shortage began, and holding it.

All is measured and enforced from the host. The agent is only given the chance to hold its guest more gently.
"""

import logging
import math
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from machines.cgroups import MIB, Cgroup
from machines.errors import GuestError, MachineError, PlatformFault
from machines.layout import Layout
from machines.pressure.report import Disk, Hold
from machines.relay.client import Agent
from machines.runtimes.oci.mount_namespace import flush_devices

log = logging.getLogger(__name__)

_LEAST_BYTES = 8 * MIB
"""No guest counts as greedy for less."""
_SHARES, _SHARES_WHILE_PAUSED = 8, 3
"""A guest may take one such share of what is left. Once paused, it needs more, to write out its own cache."""
_PATIENCE_S = 2
"""How long an agent may take to pause its guest when the store is full."""
_ANSWER_TIMEOUT_S, _SYNC_TIMEOUT_S, _RETRY_S = 10, 30, 1
_SECTOR_BYTES = 512


class Meter:
    """Adds up the changes of several counters, which may come and go."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self.rising = False
        self._last: dict[str, int] = {}

    def add(self, readings: dict[str, int]) -> None:
        change = sum(value - self._last.get(name, value) for name, value in readings.items())
        self.total_bytes, self.rising, self._last = self.total_bytes + change, change > 0, readings

    def exceeds(self, since_bytes: int, allowed_bytes: int) -> bool:
        return self.rising and self.total_bytes - since_bytes > max(allowed_bytes, _LEAST_BYTES)


class Guest:
    def __init__(self, layout: Layout, machine_id: str, earlier_bytes: int = 0) -> None:
        """`earlier_bytes` is what the machine wrote in this shortage before its last start."""
        self.id = machine_id
        self.cgroup = Cgroup(layout, machine_id)
        self.identity = self.cgroup.identity()
        self.unwritten_bytes = 0
        self.may_be_paused = False
        self._layout = layout
        self._earlier_bytes = earlier_bytes
        self._written, self._grown = Meter(), Meter()
        self._greedy = self._overran = self._too_large = self._excused = False
        self._frozen = self._is_paused = self._flushed = False
        self._paused_since: float | None = None
        self._paused_at_bytes = self._grown_from_bytes = 0
        self._telling: threading.Thread | None = None

    @property
    def written_bytes(self) -> int:
        return self._earlier_bytes + self._written.total_bytes

    @property
    def hold(self) -> Hold | None:
        if self._frozen:
            return Hold.MEMORY if self._too_large else Hold.FROZEN
        return None if self._paused_since is None else Hold.PAUSED

    def take_over(self, hold: str | None, *, may_be_paused: bool) -> None:
        """Go on from where an earlier watcher, or an earlier run of the machine, left off."""
        self.may_be_paused = may_be_paused
        self._greedy = hold in (Hold.PAUSED, Hold.FROZEN)
        self._overran, self._too_large = hold == Hold.FROZEN, hold == Hold.MEMORY

    def measure(self) -> None:
        """Read what it has written, and the memory that it holds.

        Every write counts, since one over a block that is shared with an image or a snapshot takes new space too.
        """
        memory = self.cgroup.memory()
        self._grown.add({"memory": memory.held_bytes})
        if devices := self.cgroup.devices():  # the host has mounted its disks, and caches what it writes
            self.unwritten_bytes = memory.unwritten_bytes
            self._written.add(
                {"cache": memory.unwritten_bytes} | {f"device {each}": _written_to(each) for each in devices}
            )
        else:
            self._written.add({str(pid): _written_by(pid) for pid in self.cgroup.pids()})

    def judge(self, disk: Disk, spare_disk_bytes: int, spare_memory_bytes: int | None) -> None:
        """Decide how it is to be held. `spare_memory_bytes` is None while the host has enough memory."""
        if self._frozen and not self.cgroup.is_held():
            self._excuse()
        self._judge_writes(disk, spare_disk_bytes)
        if spare_memory_bytes is None:
            self._too_large, self._grown_from_bytes = False, self._grown.total_bytes
        elif self._grown.exceeds(self._grown_from_bytes, spare_memory_bytes // _SHARES):
            self._too_large = True
        waited_s = time.monotonic() - (math.inf if self._paused_since is None else self._paused_since)
        unheeded = disk == Disk.FULL and not self._is_paused and waited_s > _PATIENCE_S
        if self._overran or self._too_large or unheeded:
            self._frozen = self.cgroup.hold()
        elif self.cgroup.release_hold():
            self._frozen = False

    def tell(self) -> None:
        """Have its agent pause it or let it go, on the side, since a guest answers as slowly as it likes."""
        wanted = self._paused_since is not None
        settled = self._is_paused if wanted else not self.may_be_paused
        if settled or (self._telling and self._telling.is_alive()):
            return
        if self.cgroup.is_frozen() and not self._frozen:  # it is suspended, and its next `setup` can let it go
            self.may_be_paused = wanted
            return
        self._telling = threading.Thread(target=self._pause if wanted else self._let_go, name="hold", daemon=True)
        self._telling.start()

    def _judge_writes(self, disk: Disk, spare_bytes: int) -> None:
        written = self._written
        if disk == Disk.OK:
            self._greedy = self._overran = self._flushed = False
            written.total_bytes = self._earlier_bytes = 0
        elif written.exceeds(0, spare_bytes // _SHARES - self._earlier_bytes):
            self._greedy = True
        if not (self._greedy or disk == Disk.FULL):
            self._paused_since = None
        elif self._paused_since is None:
            self._paused_since, self._paused_at_bytes = time.monotonic(), written.total_bytes
            self.may_be_paused, self._is_paused = True, False
        elif written.exceeds(self._paused_at_bytes, spare_bytes // _SHARES_WHILE_PAUSED):
            self._overran = True

    def _excuse(self) -> None:
        """Let a guest run that a step has thawed, as a stop does for it to flush. Only the first time is free."""
        self._frozen = self._overran = self._too_large = False
        if not self._excused:
            self._excused = True
            self._paused_at_bytes, self._grown_from_bytes = self._written.total_bytes, self._grown.total_bytes

    def _pause(self) -> None:
        """Pause it, and write out its cache while the space for that is still there."""
        agent = Agent(self._layout, self.id)
        try:
            agent.call_blocking("hold", {"held": True}, _ANSWER_TIMEOUT_S)
            self._is_paused = True
            agent.call_blocking("sync", timeout_s=_SYNC_TIMEOUT_S)
            if not self._flushed:
                self._flushed, self._paused_at_bytes = True, self._written.total_bytes
        except (MachineError, PlatformFault) as error:
            log.debug("The agent of %s did not pause it: %s", self.id, error)
        with suppress(MachineError):  # it has ended, or a disk has failed and will be mended
            flush_devices(self._layout, self.cgroup.devices())
        if not self._is_paused:
            time.sleep(_RETRY_S)

    def _let_go(self) -> None:
        self._is_paused = False
        try:
            with suppress(GuestError):  # an agent that does not know the operation has paused nothing
                Agent(self._layout, self.id).call_blocking("hold", {"held": False}, _ANSWER_TIMEOUT_S)
            self.may_be_paused = self._paused_since is not None
        except (MachineError, PlatformFault):
            time.sleep(_RETRY_S)


def _written_to(device: int) -> int:
    return (
        int(Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()[6]) * _SECTOR_BYTES
    )


def _written_by(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])
