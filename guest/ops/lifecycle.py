"""What the host asks of a guest as it starts, watches and puts away a workspace."""

import asyncio
import fcntl
import os
import signal
import socket
import stat
import struct
import time
from contextlib import suppress
from typing import Any

from guest import activity, boot, cpu, hold, memory, process_tree, processes, registry, retries, wire, workspace
from guest.registry import operation
from guest.server import server
from guest.stream import Stream
from guest.wire import Message

_RNDADDENTROPY, _RNDRESEEDCRNG = 0x40085203, 0x5207
_GRACE_S = 3
_MAX_LISTED = 50


@operation("ping")
async def ping(stream: Stream) -> Message:
    return {"version": wire.VERSION, "mode": workspace.current.runtime, "quiesced": server.quiesced}


@operation("setup")
async def setup(stream: Stream, **settings: Any) -> None:
    current = workspace.current
    if current.traits.has_own_clock:
        if "time" in settings:
            time.clock_settime(time.CLOCK_REALTIME, settings["time"])
        if "entropy" in settings:
            _reseed(bytes.fromhex(settings["entropy"]))
    if "hostname" in settings:
        with suppress(PermissionError):  # then the runtime has set it
            socket.sethostname(settings["hostname"])
    if "max_processes" in settings:
        processes.limit_count(settings["max_processes"])
    retries.note_run(settings.get("run", 0), settings.get("is_start", False))
    current.id = settings.get("id", "")
    current.user = settings.get("user") or "root"
    current.workdir = settings.get("workdir", "")
    current.memory_mib = settings.get("memory_mib", 0)
    current.env = {**settings.get("env", {}), "ROOST_WORKSPACE_ID": current.id}
    if not settings.get("held"):  # saved memory keeps a pause, also for a fork
        hold.end()
    await registry.at_setup.run(settings)
    if server.quiesced:
        activity.touch()
    server.set_quiesced(False)


@operation("activity")
async def report_activity(stream: Stream) -> Message:
    cpu.meter.sample()
    return {"idle_s": activity.idle_s(), "busy": list(activity.busy.values())[:_MAX_LISTED]}


@operation("quiesce")
async def quiesce(stream: Stream, if_idle_s: float | None = None) -> Message:
    if not server.quiesced and if_idle_s is not None:
        cpu.meter.sample()
        if activity.busy or activity.idle_s() < if_idle_s:
            return {"quiesced": False, "deleted_open_files": []}
    server.set_quiesced(True)  # with no await since the check above, so no work has slipped in
    await registry.at_quiesce.run()
    await asyncio.to_thread(_flush)
    deleted = _deleted_open_files() if workspace.current.traits.reports_deleted_files else []
    return {"quiesced": True, "deleted_open_files": deleted[:_MAX_LISTED]}


@operation("hold")
async def set_held(stream: Stream, held: bool) -> None:
    if held:
        hold.begin()
    elif hold.is_held():
        hold.end()
        activity.touch()  # it was not idle by choice


@operation("sync")
async def sync(stream: Stream) -> None:
    await asyncio.to_thread(_flush)


@operation("shutdown")
async def shutdown(stream: Stream) -> None:
    """End every process and flush. A microVM then powers off; the host ends the others."""
    server.set_quiesced(True)
    await registry.at_quiesce.run()
    # An interactive shell ignores SIGTERM.
    for numbers in ((signal.SIGTERM, signal.SIGHUP, signal.SIGCONT), (signal.SIGKILL,)):
        with suppress(ProcessLookupError):
            for number in numbers:
                os.kill(-1, number)
        deadline = time.monotonic() + _GRACE_S
        while processes.has_children() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
    await asyncio.to_thread(_flush)
    if workspace.current.traits.boots_system:
        asyncio.get_running_loop().call_later(0.01, boot.power_off)  # once the result is out


@operation("metrics", counts="nothing")
async def metrics(stream: Stream) -> Message:
    disk = os.statvfs("/")
    return {
        "memory_used_bytes": memory.used_bytes(),
        "disk_used_bytes": (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        "disk_total_bytes": disk.f_blocks * disk.f_frsize,
    }


def _reseed(entropy: bytes) -> None:
    with open("/dev/urandom", "wb", buffering=0) as generator:
        fcntl.ioctl(generator, _RNDADDENTROPY, struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy)
        fcntl.ioctl(generator, _RNDRESEEDCRNG)


def _flush() -> None:
    # A container's sync would flush every disk of the host. Its writes are in the host's cache already.
    if not workspace.current.traits.shares_host_kernel:
        os.sync()


def _deleted_open_files() -> list[str]:
    """Files that are open, mapped or someone's folder, and have no name any more."""
    links = [(link, target) for _, link, target in process_tree.descriptors()]
    found = set()
    for pid in process_tree.pids():
        with suppress(OSError):
            links += [(link, os.readlink(link)) for link in (f"/proc/{pid}/cwd", f"/proc/{pid}/exe")]
        for line in os.fsdecode(process_tree.read(pid, "maps")).splitlines():
            if line.endswith(" (deleted)"):
                found.add(line.split(maxsplit=5)[5])
    for link, target in links:
        with suppress(OSError):
            if target.startswith("/") and (target.endswith(" (deleted)") or _is_nameless(os.stat(link))):
                found.add(target)
    in_memory = ("/dev/", "/run/", "/memfd:", "/SYSV", "/[")
    return sorted(path.removesuffix(" (deleted)") for path in found if not path.startswith(in_memory))


def _is_nameless(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 0
