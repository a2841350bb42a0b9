"""Enforces the memory limit under gVisor, by killing the largest process.

The host's limit lies higher, as a last resort. There a kill frees memory so late that others die too, and one that hits
at the wrong moment ends the sandbox.
"""

import asyncio
import resource
import signal

from guest import memory, process_tree, processes, workspace

_MIB = 2**20
_AGENT_BYTES = 24 * _MIB
_SLACK_BYTES = 64 * _MIB
"""How far past the limit a process may get between two looks."""
_FASTEST_BYTES_PER_S = 2 * 2**30
_LONGEST_PAUSE_S = 5


async def guard() -> None:
    """Check the memory in use for ever, and kill when it is over the limit.

    Each check costs CPU, so they are as far apart as the free memory allows, and stop while nothing runs.
    """
    dying: dict[int, int] = {}
    while True:
        if not (workspace.current.memory_mib and processes.has_children()):
            processes.spawned.clear()
            await processes.spawned.wait()
            continue
        dying = {pid: size_bytes for pid, size_bytes in dying.items() if _lives(pid)}
        free_bytes = workspace.current.memory_mib * _MIB + _AGENT_BYTES - memory.anonymous_bytes()
        if free_bytes < 0:
            _kill_largest(-free_bytes, dying)
        await asyncio.sleep(min((max(free_bytes, 0) + _SLACK_BYTES) / _FASTEST_BYTES_PER_S, _LONGEST_PAUSE_S))


def _kill_largest(excess_bytes: int, dying: dict[int, int]) -> None:
    """Kill the largest processes until the excess is covered.

    Those in `dying` count, though they have yet to give their memory back.
    """
    sizes = {pid: _resident_bytes(pid) for pid in process_tree.pids() if pid not in dying}
    for pid in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if not sizes[pid] or sum(dying.values()) >= excess_bytes:
            return
        memory.count_kill()
        process_tree.send({pid}, signal.SIGKILL)
        dying[pid] = sizes[pid]


def _resident_bytes(pid: int) -> int:
    fields = process_tree.read(pid, "statm").split()
    return int(fields[1]) * resource.getpagesize() if fields else 0


def _lives(pid: int) -> bool:
    return process_tree.status(pid)[:1] not in ([], [b"Z"])
