"""Keeps idle sandboxes from wasting the host's CPU.

The kernel of an older runsc wakes a thousand times a second even when its guest does nothing (google/gvisor issue
13361). That takes 3% of a core, so 70 idle sandboxes fill two. While a guest's processes sleep for a quarter of a
second at a time, the host is allowed to fire that kernel's timers late. Input still wakes it at once.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from machines.cgroups import Cgroup
from machines.layout import Layout
from machines.runtimes.gvisor import processes
from machines.runtimes.oci import GUEST
from machines.sweeps import guarded

FIXED_IN_RELEASE = 20260622
IDLE_SLACK_NS, USUAL_SLACK_NS = 20_000_000, 50_000

_CONTROL_SOCKET = f"runsc-{GUEST}.sock"
_EVERY_S = 0.25
_AGENT_IDLE_CPU_S = 0.05 * _EVERY_S
"""More than the agent takes between two looks to watch over an idle guest."""


class SlackAdjuster:
    def __init__(self, cgroup: Cgroup) -> None:
        """Find the sandbox's processes. Raises `ProcessLookupError` until its agent runs."""
        self._cgroup = cgroup
        pids = cgroup.pids()
        self._kernel = processes.first(pids, processes.is_kernel)
        self._agent = processes.first(pids, processes.is_agent)
        self._own = {self._agent, *filter(processes.is_runsc, pids)}
        self._agent_s = self._others_s = 0.0
        self._was_busy = True
        self._slack_ns: int | None = None

    def adjust(self) -> None:
        """Set the slack by whether the guest has been using the CPU. Raises `OSError` once the sandbox has ended."""
        agent_s, others_s = _cpu_s(self._agent), 0.0
        for pid in sorted(set(self._cgroup.pids()) - self._own):
            with suppress(OSError):
                others_s += _cpu_s(pid)
        busy = others_s != self._others_s or agent_s - self._agent_s > _AGENT_IDLE_CPU_S
        self._set_slack(USUAL_SLACK_NS if busy and self._was_busy else IDLE_SLACK_NS)
        self._agent_s, self._others_s, self._was_busy = agent_s, others_s, busy

    def _set_slack(self, slack_ns: int) -> None:
        if slack_ns == self._slack_ns:
            return
        self._slack_ns = slack_ns
        done: set[str] = set()
        # A thread that starts meanwhile inherits its parent's.
        while threads := {task.name for task in Path(f"/proc/{self._kernel}/task").iterdir()} - done:
            for thread in threads:
                with suppress(OSError):  # it has ended, or the worker lacks CAP_SYS_NICE
                    Path(f"/proc/{thread}/timerslack_ns").write_text(str(slack_ns))
            done |= threads


def watch(layout: Layout) -> NoReturn:
    """Adjust the timer slack of every sandbox on this host for ever, spares and builds too."""
    states, adjusters = layout.oci_state(""), dict[str, SlackAdjuster]()
    while True:
        time.sleep(_EVERY_S)
        with suppress(FileNotFoundError):
            for state in states.iterdir():
                if state.name not in adjusters and (state / _CONTROL_SOCKET).exists():
                    with guarded("watch the sandbox", state.name), suppress(ProcessLookupError):
                        adjusters[state.name] = SlackAdjuster(Cgroup(layout, state.name))
        for machine_id, adjuster in list(adjusters.items()):
            with guarded("set the timer slack of", machine_id):
                try:
                    adjuster.adjust()
                except OSError:
                    del adjusters[machine_id]


def _cpu_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid gives, which Python lacks
