"""The workspace's memory, as its kernel or its cgroup reports it."""

import re
from contextlib import suppress

from guest import workspace

_V2, _V1 = "/sys/fs/cgroup", "/sys/fs/cgroup/memory"

_watchdog_kills = 0


def used_bytes() -> int:
    """The memory in use, without the cached files that the kernel would drop first."""
    if workspace.current.traits.shares_host_kernel:
        for folder, usage in ((_V2, "memory.current"), (_V1, "memory.usage_in_bytes")):
            if used := _number(f"{folder}/{usage}"):
                return used - (_number(f"{folder}/memory.stat", "inactive_file") or 0)
    total_kib, available_kib = (_number("/proc/meminfo", key) or 0 for key in ("MemTotal:", "MemAvailable:"))
    return (total_kib - available_kib) * 1024


def oom_kills() -> int | None:
    """How many processes have been killed for want of memory."""
    if workspace.current.traits.enforces_limits:
        return _watchdog_kills
    if workspace.current.traits.shares_host_kernel:
        kills = _number(f"{_V2}/memory.events", "oom_kill")
        return _number(f"{_V1}/memory.oom_control", "oom_kill") if kills is None else kills
    return _number("/proc/vmstat", "oom_kill")


def count_kill() -> None:
    global _watchdog_kills
    _watchdog_kills += 1


def anonymous_bytes() -> int:
    """Under gVisor, all that cannot be dropped: the memory of processes, and the files that are held in memory."""
    return (_number("/proc/meminfo", "AnonPages:") or 0) * 1024


def _number(path: str, key: str = "") -> int | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if found := re.search(rb"\n%s *(\d+)" % key.encode(), b"\n" + file.read()):
            return int(found[1])
    return None
