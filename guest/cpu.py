"""Notices work that no command stands for, such as a build in a terminal that nobody watches."""

import asyncio
import os
import time

from guest import activity, process_tree, processes, tasks
from guest.registry import at_start

BUSY_SHARE = 0.1
"""Of one CPU."""
_PERIOD_S = 5
_SHORTEST_PERIOD_S = 0.5
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class _Meter:
    def __init__(self) -> None:
        self._when = time.monotonic()
        self._ticks: dict[int, int] = {}

    def sample(self) -> None:
        """Mark the workspace busy or not, by the CPU time used since the last sample."""
        period_s = time.monotonic() - self._when
        if not processes.has_children():
            activity.busy.pop(self, None)
        elif period_s >= _SHORTEST_PERIOD_S:
            before, self._when = self._ticks, time.monotonic()
            self._ticks = {pid: sum(map(int, process_tree.status(pid)[11:15])) for pid in process_tree.pids()}
            # A process that ends hands its time to its parent, so what it had at the last sample is taken off again.
            share = (sum(self._ticks.values()) - sum(before.values())) / _TICKS_PER_S / period_s
            if share >= BUSY_SHARE:
                busiest = max(self._ticks, key=lambda pid: self._ticks[pid] - before.get(pid, 0))
                activity.begin(self, f"busy CPU: {process_tree.name(busiest)}")
                activity.touch()
            else:
                activity.busy.pop(self, None)

    async def watch(self) -> None:
        while True:
            if not processes.has_children():
                processes.spawned.clear()
                await processes.spawned.wait()
                self._when, self._ticks = time.monotonic(), {}
            await asyncio.sleep(_PERIOD_S)
            self.sample()


meter = _Meter()


@at_start
def _start() -> None:
    tasks.background(meter.watch())
