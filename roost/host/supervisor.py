"""Keeps long-lived programs running, each with a pid file and a log."""

import contextlib
import os
import resource
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from machines.layout import Layout
from machines.sweeps import guarded
from roost.host.errors import HostError
from roost.host.folders import pid_folder
from roost.host.programs import Program, tail

STOP_TIMEOUT_S = 15
STEADY_S = 10
"""A program that ran this long is restarted at once; one that keeps dying waits longer each time, up to this."""
MAX_LOG_BYTES = 32 * 2**20
OPEN_FILES = 524288


@dataclass
class _Child:
    program: Program
    process: subprocess.Popen[bytes]
    started_at: float
    delay_s: float = 0
    restart_at: float | None = None


class Supervisor:
    """Starts, restarts and stops programs.

    Use it from one thread: the kernel tells each child to stop when the thread that started it ends.
    """

    def __init__(self, layout: Layout, report: Callable[[str], None] = print) -> None:
        self._layout = layout
        self._report = report
        self._children: dict[str, _Child] = {}
        _raise_descriptor_limit()

    def log(self, name: str) -> Path:
        return self._layout.logs / f"{name}.log"

    def start(self, program: Program, delay_s: float = 0) -> None:
        process = program.start(self.log(program.name))
        self._children[program.name] = _Child(program, process, time.monotonic(), delay_s)
        record = self._pid_file(program.name)
        record.with_suffix(".birth").write_text(_start_stamp(process.pid))
        record.with_suffix(".new").write_text(f"{process.pid}\n")
        record.with_suffix(".new").replace(record)

    def wait_until(self, name: str, ready: Callable[[], bool], timeout_s: float = 180) -> None:
        """Wait for a child to be ready.

        This is for start-up, when a child that ends is an error and is not restarted.
        """
        deadline = time.monotonic() + timeout_s
        while not ready():
            for other, child in self._children.items():
                if child.process.poll() is not None:
                    raise HostError(f"The {other} process ended while starting. {tail(self.log(other))}")
            if time.monotonic() > deadline:
                raise HostError(f"The {name} process was not ready after {timeout_s:.0f} s. {tail(self.log(name))}")
            time.sleep(0.05)

    def poll(self) -> None:
        """Restart what has died and trim long logs. Call it several times a second."""
        now = time.monotonic()
        for name, child in list(self._children.items()):
            if child.restart_at is None and child.process.poll() is not None:
                steady = now - child.started_at > STEADY_S
                child.delay_s = 0 if steady else min(STEADY_S, child.delay_s * 2 or 0.25)
                child.restart_at = now + child.delay_s
                self._report(f"{name} ended with status {child.process.returncode}; restarting. See {self.log(name)}")
            if child.restart_at is not None and child.restart_at <= now:
                try:
                    self.start(child.program, child.delay_s)
                except OSError as error:  # a full disk, say, must not take the other processes down
                    child.restart_at = now + STEADY_S
                    self._report(f"Trouble starting {name}: {error}")
            _rotate(self.log(name))

    def stop(self, *names: str) -> None:
        """Stop these children together."""
        children = [self._children.pop(name) for name in names if name in self._children]
        for child in children:
            child.process.send_signal(child.program.stop_signal)
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(STOP_TIMEOUT_S)
            child.process.kill()
            child.process.wait()
            self._forget(child.program.name)

    def stop_all(self) -> None:
        """Stop every child, newest first, so that each outlives those that use it."""
        for name in reversed(list(self._children)):
            self.stop(name)

    def end_leftovers(self) -> None:
        """Wait for the children of a supervisor that was killed, then kill them.

        The kernel has already asked them to stop.
        """
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for record in pid_folder(self._layout).glob("*.birth"):
            with guarded("end the leftover process", record.stem):
                with contextlib.suppress(ProcessLookupError, FileNotFoundError, ValueError):
                    pid = int(record.with_suffix(".pid").read_text())
                    with os.fdopen(os.pidfd_open(pid), "rb", buffering=0) as process:
                        if _start_stamp(pid) == record.read_text():
                            select.select([process], [], [], max(0, deadline - time.monotonic()))
                            signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                            select.select([process], [], [], STOP_TIMEOUT_S)
                self._forget(record.stem)

    def _pid_file(self, name: str) -> Path:
        return pid_folder(self._layout) / f"{name}.pid"

    def _forget(self, name: str) -> None:
        self._pid_file(name).unlink(missing_ok=True)
        self._pid_file(name).with_suffix(".birth").unlink(missing_ok=True)


def _start_stamp(pid: int) -> str:
    """The boot and the clock tick at which a process started, which tell it from a later one with the same pid."""
    tick = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {int(tick)}"


def _raise_descriptor_limit() -> None:
    """Raise the limit on open files, which every child inherits. A shell's 1,024 are used up by 500 terminals."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if hard < OPEN_FILES:
        with contextlib.suppress(ValueError):  # root in a container may not pass the hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def _rotate(log: Path) -> None:
    """Rotate a log that is too long. It is copied and truncated, because the child keeps the file open."""
    with contextlib.suppress(OSError):
        if log.stat().st_size > MAX_LOG_BYTES:
            shutil.copy(log, log.with_suffix(".log.1"))
            os.truncate(log, 0)
