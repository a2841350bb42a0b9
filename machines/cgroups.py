"""One control group for each machine, on cgroup v1, v2 and hybrid hosts.

An installation's groups share a parent, whose CPU weight keeps all guests together below Roost's own processes. It sits
at the top of each hierarchy, not under the worker's group, so that guests outlive Roost's services.
"""

import errno
import fcntl
import io
import os
import signal
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from machines.errors import MachineError
from machines.layout import Layout
from machines.runtimes.base import Usage
from machines.waiting import wait_until

MIB = 2**20

_ROOT = Path("/sys/fs/cgroup")
_V1_CONTROLLERS = ("cpu", "cpuacct", "memory", "pids", "blkio", "freezer")
_V2_CONTROLLERS = ("cpu", "memory", "pids", "io")
_V1_WRITE_RATES = "blkio.throttle.write_bps_device"
_V1_WRITE_OPERATIONS = "blkio.throttle.write_iops_device"
_OPERATIONS_PER_MIB, _LEAST_OPERATIONS_PER_S = 32, 1000
_CPU_PERIOD_US = 100_000
_GUESTS_WEIGHT, _GUESTS_SHARES = 50, 512
"""Half the default, on v2 and on v1."""
_NO_LIMIT_BYTES = 2**60
_FLOCK = struct.Struct("hhqqi4x")
_TIMEOUT_S = 60
_QUICK_MOVES, _QUICK_MOVE_EVERY_S = 100, 0.002

_moving = threading.Lock()


@dataclass(frozen=True)
class Limits:
    cpu: float
    memory_mib: int
    max_processes: int
    """Host threads count too."""


@dataclass(frozen=True)
class MemoryUse:
    held_bytes: int
    """What the kernel cannot get back by dropping cached files."""
    unwritten_bytes: int


def operations_per_s(mibps: int) -> int:
    """How many reads, and writes, go with a disk rate. Small ones cost the host far more than their bytes."""
    return max(mibps * _OPERATIONS_PER_MIB, _LEAST_OPERATIONS_PER_S)


@cache
def unified() -> bool:
    """Whether the controllers are on cgroup v2. A hybrid host has them on v1."""
    return (_ROOT / "cgroup.controllers").exists()


def missing_controllers() -> list[str]:
    if unified():
        present = (_ROOT / "cgroup.controllers").read_text().split()
        return [name for name in _V2_CONTROLLERS if name not in present]
    return [name for name in _V1_CONTROLLERS if not (_ROOT / name / "cgroup.procs").exists()]


@cache
def _hierarchies() -> tuple[Path, ...]:
    """Every mounted hierarchy, since runc also makes the group in those that Roost sets no limit in."""
    if unified():
        return (_ROOT,)
    return tuple({procs.parent.resolve() for procs in _ROOT.glob("*/cgroup.procs")})


def parent_folder(layout: Layout, controller: str) -> Path:
    """The folder of the group that holds all of an installation's guests."""
    return _top(controller) / _parent_name(layout)


def remove_parent(layout: Layout) -> None:
    """Remove the guests' parent group, unless guests are left in it."""
    for hierarchy in _hierarchies():
        with suppress(OSError):
            (hierarchy / _parent_name(layout)).rmdir()


def machine_ids(layout: Layout) -> set[str]:
    """The machines that have a group."""
    prefix = f"{_parent_name(layout)}-"
    groups = (*_top("pids").glob(f"{prefix}*"), *parent_folder(layout, "pids").glob(f"{prefix}*"))
    return {group.name.removeprefix(prefix) for group in groups}


def available_bytes(layout: Layout, on_host_bytes: int) -> int:
    """The memory that guests can still take: the host's, or less under a limit.

    In a cgroup namespace, the top group may have a limit. An operator may also put one on the guests' parent.
    """
    found = [on_host_bytes]
    for folder in (_top("memory"), parent_folder(layout, "memory")):
        with suppress(FileNotFoundError):
            limit = (folder / ("memory.max" if unified() else "memory.limit_in_bytes")).read_text().strip()
            if limit.isdecimal() and int(limit) < _NO_LIMIT_BYTES:
                found.append(max(int(limit) - memory_use(folder).held_bytes, 0))
    return min(found)


def memory_use(folder: Path) -> MemoryUse:
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    if unified():
        used, cached = "current", ["active_file", "inactive_file", "slab_reclaimable"]
        unwritten = ("file_dirty", "file_writeback")
    else:
        used, cached = "usage_in_bytes", ["total_active_file", "total_inactive_file"]
        unwritten = ("total_dirty", "total_writeback")
    held_bytes = int((folder / f"memory.{used}").read_text()) - sum(int(counts[name]) for name in cached)
    return MemoryUse(held_bytes, sum(int(counts[name]) for name in unwritten))


def _top(controller: str) -> Path:
    return _ROOT if unified() else _ROOT / controller


def _parent_name(layout: Layout) -> str:
    return f"roost-{layout.tag}"


@contextmanager
def quick_moves() -> Iterator[None]:
    """Make moves between cgroups fast inside the block.

    A move waits about 12 ms for the kernel's other CPUs, unless another has only just been made. runc and runsc move
    several times as they start. So meanwhile, this process keeps moving to where it is.
    """
    done = threading.Event()

    def keep_moving(procs: Path) -> None:
        try:
            with suppress(OSError), procs.open("wb", buffering=0) as file:
                for _ in range(_QUICK_MOVES):
                    file.write(b"0")
                    if done.wait(_QUICK_MOVE_EVERY_S):
                        return
        finally:
            _moving.release()

    if (procs := _own_procs()) and _moving.acquire(blocking=False):
        threading.Thread(target=keep_moving, args=(procs,), name="moves").start()
    try:
        yield
    finally:
        done.set()


def _own_procs() -> Path | None:
    """The `cgroup.procs` of this process's own group.

    None if the process is not listed there, as in some containers.
    """
    wanted, top = ("", _ROOT) if unified() else ("pids", _ROOT / "pids")
    for _, controllers, group in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()):
        with suppress(OSError):
            procs = top / group.lstrip("/") / "cgroup.procs"
            if controllers == wanted and str(os.getpid()) in procs.read_text().split():
                return procs
    return None


def _devices(rules: Path) -> list[str]:
    with suppress(OSError):  # no such group
        return [line.split()[0] for line in rules.read_text().splitlines()]
    return []


def _pids_under(folder: str) -> list[int]:
    """List the processes in a group and in those below it.

    This is asked of every guest several times a second, so it makes no `Path` and lists no folder that it need not.
    """
    found: list[int] = []
    with suppress(OSError), io.FileIO(f"{folder}/cgroup.procs") as procs:  # there is no such group
        found += map(int, procs.readall().split())
        if os.stat(folder).st_nlink > 2:  # noqa: PTH116
            found += (pid for entry in list(os.scandir(folder)) if entry.is_dir() for pid in _pids_under(entry.path))
    return found


class Cgroup:
    def __init__(self, layout: Layout, machine_id: str) -> None:
        self.name = f"{_parent_name(layout)}-{machine_id}"
        # A guest outlives an upgrade, so one may still be at the top, where its release put it.
        self.path = self.name if (_top("pids") / self.name).exists() else f"{_parent_name(layout)}/{self.name}"
        self._layout = layout
        self._hold_note = layout.hold_note(machine_id)

    def folder(self, controller: str) -> Path:
        return _top(controller) / self.path

    def identity(self) -> int:
        """A number that tells this group from an earlier one of the same machine."""
        return self.folder("pids").stat().st_ino

    def create(self, limits: Limits) -> None:
        """Make the group, or change its limits."""
        if missing := missing_controllers():
            raise MachineError(f"This host lacks the cgroup controllers that enforce limits: {', '.join(missing)}.")
        memory_bytes, quota_us = limits.memory_mib * MIB, round(limits.cpu * _CPU_PERIOD_US)
        self._create_parent()
        for folder in self._folders():
            folder.mkdir(parents=True, exist_ok=True)
        self._write("pids.max", limits.max_processes)
        if unified():
            self._write("cpu.max", f"{quota_us} {_CPU_PERIOD_US}")
            self._write("memory.max", memory_bytes)
            self._limit_swap("memory.swap.max", 0)
        else:
            self._write("cpu.cfs_period_us", _CPU_PERIOD_US)
            self._write("cpu.cfs_quota_us", quota_us)
            self._limit_swap("memory.memsw.limit_in_bytes", -1)  # it may never be below the next one
            try:
                self._write("memory.limit_in_bytes", memory_bytes)
            finally:
                self._limit_swap("memory.memsw.limit_in_bytes", int(self._read("memory.limit_in_bytes")))

    def limit_io(self, device: int, mibps: int) -> None:
        """Cap reads, and writes, on a block device that this machine alone uses."""
        number, rate = f"{os.major(device)}:{os.minor(device)}", mibps * MIB
        operations = operations_per_s(mibps)
        if unified():
            self._write("io.max", f"{number} rbps={rate} wbps={rate} riops={operations} wiops={operations}")
            return
        self._write("blkio.throttle.read_bps_device", f"{number} {rate}")
        self._write("blkio.throttle.read_iops_device", f"{number} {operations}")
        for name, limit in ((_V1_WRITE_RATES, rate), (_V1_WRITE_OPERATIONS, operations)):
            self._write(name, f"{number} {limit}")
            # v1 books the writing back of cached data to the root group, so the device is capped there too.
            (_ROOT / "blkio" / name).write_text(f"{number} {limit}")

    def lift_io_limits(self) -> None:
        """Let the last writes out at full speed, and leave no cap for the next user of a device."""
        if unified():
            for number in _devices(self._file("io.max")):
                self._write("io.max", f"{number} rbps=max wbps=max riops=max wiops=max")
            return
        for name in (_V1_WRITE_RATES, _V1_WRITE_OPERATIONS):
            for number in _devices(self._file(name)):
                self._write(name, f"{number} 0")
                # If the guest died a while ago, another machine may have the device by now.
                if not any(number in _devices(other) for other in _ROOT.glob(f"blkio/roost-*/**/{name}")):
                    (_ROOT / "blkio" / name).write_text(f"{number} 0")

    def devices(self) -> list[int]:
        """The block devices that `limit_io` was given."""
        numbers = (each.split(":") for each in _devices(self._file("io.max" if unified() else _V1_WRITE_RATES)))
        return [os.makedev(int(major), int(minor)) for major, minor in numbers]

    def procs_files(self) -> list[Path]:
        """The files to which a process's id is written for it to join the group."""
        return [folder / "cgroup.procs" for folder in self._folders()]

    def add(self, pid: int) -> None:
        for procs in self.procs_files():
            procs.write_text(str(pid))

    def pids(self) -> list[int]:
        return _pids_under(f"{_ROOT}/{self.path}" if unified() else f"{_ROOT}/pids/{self.path}")

    def freeze(self) -> None:
        """Freeze the group, and return once every process has stopped. If one will not, all run on."""

        def frozen() -> bool:
            self._set_frozen(True)  # v1 misses processes that fork meanwhile, unless asked again
            return self.is_frozen()

        try:
            with self._freezer():
                wait_until(frozen, _TIMEOUT_S, "The workspace's processes could not be frozen.")
                self._hold_note.unlink(missing_ok=True)
        except MachineError:
            self.thaw()
            raise

    def thaw(self) -> None:
        with suppress(FileNotFoundError), self._freezer():
            self._set_frozen(False)
        self._hold_note.unlink(missing_ok=True)

    def hold(self) -> bool:
        """Freeze the group for a shortage, without waiting, and return whether it is held.

        It is not if its runtime has frozen or exempted it. The runtime's `freeze` and `thaw` both end a hold.
        """
        with suppress(BlockingIOError), self._freezer(alone=True):
            if self.is_held() or not self.is_frozen():
                self._hold_note.touch()
                self._set_frozen(True)
                return True
        return False

    def release_hold(self) -> bool:
        """Undo `hold`, and return whether the group is free of one."""
        if self.is_held():
            with suppress(BlockingIOError), self._freezer(alone=True):
                if self.is_held():
                    self._set_frozen(False)
                    self._hold_note.unlink(missing_ok=True)
        return not self.is_held()

    def is_held(self) -> bool:
        return self._hold_note.exists()

    @contextmanager
    def exempt(self) -> Iterator[None]:
        """Thaw the group and keep `hold` off it, for work on a guest that its runtime pauses in another way."""
        with ExitStack() as locked:
            with suppress(FileNotFoundError):  # it has ended, which the work will find
                locked.enter_context(self._freezer())
            self.thaw()
            yield

    def is_exempt(self) -> bool:
        with suppress(BlockingIOError), self._freezer(alone=True):
            return False
        return True

    def is_frozen(self) -> bool:
        with suppress(OSError):
            return "frozen 1" in self._read("cgroup.events") if unified() else self._read("freezer.state") == "FROZEN"
        return False

    def kill(self) -> None:
        """Kill the group's processes, and return once none is left."""

        def emptied() -> bool:
            pids = self.pids()
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.thaw()  # on v1 a frozen process does not die until it is thawed
            return not pids

        with suppress(FileNotFoundError):
            self._write("pids.max", 0)  # so that a fork bomb cannot outrun the signals
        wait_until(emptied, _TIMEOUT_S, "The workspace's processes did not end when killed.")

    def memory(self) -> MemoryUse:
        return memory_use(self.folder("memory"))

    def usage(self) -> Usage:
        """The group's CPU time and memory, less the cached files that the kernel would drop first."""
        try:
            if unified():
                cpu_seconds = self._statistic("cpu.stat", "usage_usec") / 1e6
                memory = int(self._read("memory.current")) - self._statistic("memory.stat", "inactive_file")
            else:
                cpu_seconds = int(self._read("cpuacct.usage")) / 1e9
                memory = int(self._read("memory.usage_in_bytes"))
                memory -= self._statistic("memory.stat", "total_inactive_file")
        except OSError:
            return Usage(0, 0)
        return Usage(cpu_seconds, max(memory, 0))

    def remove(self) -> None:
        """Kill what is in the group, and remove it."""
        self.lift_io_limits()
        self.kill()
        wait_until(self._removed, _TIMEOUT_S, "The workspace's control group is still in use.")
        self._hold_note.unlink(missing_ok=True)

    def _removed(self) -> bool:
        for hierarchy in _hierarchies():
            for folder, _, _ in os.walk(hierarchy / self.path, topdown=False):
                try:
                    Path(folder).rmdir()
                except OSError as error:
                    if error.errno == errno.EBUSY:  # its last process has not finished exiting
                        return False
                    if error.errno != errno.ENOENT:
                        raise
        return True

    def _create_parent(self) -> None:
        parent = parent_folder(self._layout, "cpu")
        parent.mkdir(exist_ok=True)
        if unified():
            for folder in (_ROOT, parent):
                (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _V2_CONTROLLERS))
            (parent / "cpu.weight").write_text(str(_GUESTS_WEIGHT))
        else:
            (parent / "cpu.shares").write_text(str(_GUESTS_SHARES))

    @contextmanager
    def _freezer(self, *, alone: bool = False) -> Iterator[None]:
        """Lock the freezer, which the runtime and the pressure watcher share. With `alone`, raise instead of waiting.

        The lock is not on the group's folder, since a container sees that folder and could take it.
        """
        byte = self.identity()
        with os.fdopen(os.open(self._layout.freezer_locks, os.O_RDWR | os.O_CREAT, 0o600), "rb", 0) as file:

            def lock(kind: int) -> None:
                command = fcntl.F_OFD_SETLK if alone else fcntl.F_OFD_SETLKW
                fcntl.fcntl(file, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))

            lock(fcntl.F_WRLCK if alone else fcntl.F_RDLCK)
            try:
                yield
            finally:  # a child between fork and exec would keep it held past the close
                lock(fcntl.F_UNLCK)

    def _folders(self) -> set[Path]:
        return {self.folder(controller).resolve() for controller in _V1_CONTROLLERS}

    def _set_frozen(self, frozen: bool) -> None:
        if unified():
            self._write("cgroup.freeze", int(frozen))
        else:
            self._write("freezer.state", "FROZEN" if frozen else "THAWED")

    def _limit_swap(self, name: str, value: int) -> None:
        if self._file(name).exists():  # absent where the kernel does not account for swap
            self._write(name, value)

    def _file(self, name: str) -> Path:
        return self.folder(name.partition(".")[0]) / name

    def _read(self, name: str) -> str:
        return self._file(name).read_text().strip()

    def _write(self, name: str, value: int | str) -> None:
        self._file(name).write_text(str(value))

    def _statistic(self, name: str, key: str) -> int:
        return int(dict(line.split() for line in self._read(name).splitlines())[key])
