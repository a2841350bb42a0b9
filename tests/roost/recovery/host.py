"""Doing to a test's own stack what accidents do to a host, and seeing what it then holds."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from machines import cgroups, inventory, linux
from machines.cgroups import MIB, Cgroup
from machines.pressure import report
from tests.support import eventually, scratch
from tests.support.stack import Stack

_FS_IOC_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, 2


def own_stack(**options):
    """Its store is always a file system of its own, which a test may fill or cut off."""
    return with_own_store(Stack(**options))


def with_own_store(stack):
    stack.data_dir.mkdir()
    with (image := stack.data_dir / "store.img").open("wb") as file:
        file.truncate(64 * 2**30)
    subprocess.run(["/usr/sbin/mkfs.xfs", "-q", "-K", "-m", "reflink=1", "-l", "size=64m", image], check=True)
    return stack


def kill(stack, name):
    """Returns False if the process was down already."""
    gone = contextlib.suppress(ProcessLookupError, FileNotFoundError)
    with gone, os.fdopen(os.pidfd_open(pid := stack.pid(name))) as process:
        if _living_pid(stack, name) == pid:
            signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
            return True
    return False


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def stalled(stack, name):
    """Stop one of Roost's processes, once it runs. PostgreSQL stops with its children, which serve the queries."""
    pid = eventually(lambda: _living_pid(stack, name), 60)
    with contextlib.ExitStack() as stopped:
        stopped.enter_context(paused(pid))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if name == "postgres" else ():
            with contextlib.suppress(ProcessLookupError):
                stopped.enter_context(paused(int(child)))
        yield


def _living_pid(stack, name):
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        state, parent = Path(f"/proc/{(pid := stack.pid(name))}/stat").read_text().rpartition(")")[2].split()[:2]
        if state != "Z" and int(parent) == stack.process.pid:
            return pid
    return None


def wait_ready(stack):
    def ready():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{stack.url}/readyz", trust_env=False, timeout=60).is_success

    eventually(ready, 180)


def cut_power(stack):
    """Every process ends, the store loses what it had not flushed, and /run is empty again."""
    layout = stack.layout
    assert layout.store.is_mount()
    with paused(stack.process.pid):
        for name in ("worker", "beat", "web", "relay", "egress", "redis", "postgres", "pressure"):
            kill(stack, name)
        stack.stop(signal.SIGKILL)
    with linux.opened(layout.store) as fd:
        fcntl.ioctl(fd, _FS_IOC_SHUTDOWN, struct.pack("I", _WITHOUT_FLUSHING))
    for guest_id in inventory.of_guests(layout):
        inventory.kill_guest(layout, str(guest_id))
    eventually(lambda: not _loop_devices(layout), 60)
    linux.umount(layout.store)
    shutil.rmtree(layout.sockets)


@contextlib.contextmanager
def full_disk(stack, leave_mib=3, folder=None):
    """Take the store's free space at once, as another program might. Roost's reserve is left, so it is `low`.

    Yields a function that takes what has come free since. The space is reserved and never written, so the disk under
    the store gives up none.
    """
    folder = folder or stack.layout.store
    assert folder.is_mount()

    def spare_bytes():
        return shutil.disk_usage(folder).free - leave_mib * MIB

    def take():
        wanted_bytes = spare_bytes()  # and none of the reserve that Roost gives back meanwhile
        while (size_bytes := min(wanted_bytes, spare_bytes(), 8 * 2**30)) >= MIB:
            with contextlib.suppress(OSError):  # a guest was quicker
                os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size_bytes)
                wanted_bytes -= size_bytes

    with tempfile.TemporaryFile(dir=folder) as filler:
        take()
        yield take
        filler.truncate(0)


@contextlib.contextmanager
def exhausted_disk(stack):
    """Take the store's free space, and Roost's reserve as it is given back, until the store is `full`."""
    with full_disk(stack) as take:
        eventually(lambda: take() or report.read(stack.layout).disk == "full")
        yield


@contextlib.contextmanager
def little_memory(stack, spare_mib=400):
    """Limit the stack's guests together to what they hold now and `spare_mib` more. Under 512, memory is short.

    The limit is the kernel's, and nothing under it may be killed for want of memory meanwhile.
    """

    def leave(mib):
        (folder / limit).write_text(str(cgroups.memory_use(folder).held_bytes + mib * MIB))

    folder = cgroups.parent_folder(stack.layout, "memory")
    folder.mkdir(exist_ok=True)
    limit, none = ("memory.max", "max") if cgroups.unified() else ("memory.limit_in_bytes", "-1")
    try:
        leave(spare_mib + 1024)  # in two steps, since real memory does not vanish at once
        time.sleep(0.5)
        leave(spare_mib)
        yield
        counts = folder.glob("*/memory.events" if cgroups.unified() else "*/memory.oom_control")
        assert not [file for file in counts if re.search(r"^oom_kill [1-9]", _read_if_there(file), re.MULTILINE)]
    finally:
        with contextlib.suppress(FileNotFoundError):  # the stack has stopped
            (folder / limit).write_text(none)


def _read_if_there(file):
    with contextlib.suppress(OSError):
        return file.read_text()
    return ""


def holdings(stack):
    """What guests have on the host, by kind. It is empty for a stack that has no workspace or volume."""
    layout = stack.layout
    mounts = scratch.mounts_under(layout.data_dir) + scratch.mounts_under(layout.sockets)
    held = {
        "processes": _processes(layout),
        "cgroups": sorted(map(str, Path("/sys/fs/cgroup").glob(f"*/{Cgroup(layout, '').path}*")))
        + sorted(map(str, Path("/sys/fs/cgroup").glob(f"{Cgroup(layout, '').path}*"))),
        "mounts and namespaces": [each for each in mounts if each != str(layout.store)],
        "loop devices": _loop_devices(layout),
        "streams and links": sorted(map(str, inventory.of_guests(layout))),
        "files": sorted(map(str, inventory.of_disks(layout) | inventory.of_volumes(layout))),
    }
    return {kind: found for kind, found in held.items() if found}


def wait_holdings(stack, expected):
    def reached():
        assert (found := holdings(stack)) == expected, f"{found} is not {expected}"
        return True

    eventually(reached, 60)


def _processes(layout):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_bytes()
            if Cgroup(layout, "").name in (process / "cgroup").read_text() or bytes(layout.sockets / "oci") in command:
                found.append(command)
    return found


def _loop_devices(layout):
    listed = subprocess.check_output(["/usr/sbin/losetup", "--json", "--output=NAME,BACK-MAJ:MIN"], text=True)
    mounts = map(str.split, Path("/proc/self/mountinfo").read_text().splitlines())
    [number] = (fields[2] for fields in mounts if fields[4] == str(layout.store))
    devices = json.loads(listed or "{}").get("loopdevices", [])
    return [each["name"] for each in devices if (each["back-maj:min"] or "").strip() == number]
