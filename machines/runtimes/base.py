"""The interface that every runtime implements.

Methods are blocking, are called as root by one thread per machine at a time, and may run again after a crash at any
point: each looks at the host first, counts "already done" as success, and bounds its waits. They raise `MachineError`.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from machines.layout import VOLUME_PREFIX, Layout
from machines.runtimes.table import RUNTIMES


@dataclass(frozen=True)
class Mount:
    volume_id: str
    path: str
    read_only: bool = False


@dataclass(frozen=True)
class Spec:
    id: str
    slot: int
    """Unique among this host's machines, from 1 to 30,000, and just above for builds. Host uids derive from it."""
    image: str
    """A key for `Layout.image`."""
    cpu: int = 1
    memory_mib: int = 512
    disk_gib: int = 10
    max_processes: int = 1024
    disk_io_mibps: int = 500
    read_only_root: bool = False
    scratch_mib: int = 256
    """The size of /tmp under a read-only root."""
    mounts: tuple[Mount, ...] = ()


class Status(StrEnum):
    RUNNING = "running"
    RESIDENT = "resident"
    """Frozen in place, with its memory still held."""
    SAVED = "saved"
    """No process; memory is durably on disk."""
    OFF = "off"


@dataclass(frozen=True)
class Availability:
    available: bool
    isolation: str
    """The name of one of the isolations in its row."""
    detail: str = ""
    """What is missing or weaker than it could be, and how to mend it."""


@dataclass(frozen=True)
class Started:
    booted: bool
    """Whether the guest started from its disks, with no process from before."""
    memory_lost: str = ""
    """Why saved memory could not be restored, if there was some."""


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    memory_bytes: int


def machine_files(folder: Path) -> list[Path]:
    """List a machine's files in its folder or a snapshot's, without drafts and without the snapshot's volumes."""
    return [file for file in folder.iterdir() if not file.name.startswith((".", VOLUME_PREFIX))]


class Runtime(ABC):
    name: ClassVar[str]
    """Its row in the table."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.capabilities = RUNTIMES[self.name].capabilities

    @abstractmethod
    def probe(self) -> Availability:
        """Find out whether this host can run the runtime, and with which isolation. What is slow to find is cached."""

    @abstractmethod
    def create(self, spec: Spec, source: Path | None = None) -> None:
        """Make the machine's folder, whole or not at all, from its image or from a folder that `copy` wrote."""

    @abstractmethod
    def start(self, spec: Spec) -> Started:
        """Thaw, restore or boot, until the agent answers and exactly `spec.mounts` are mounted.

        Memory that cannot be restored is dropped, and the guest boots from its disks. A boot applies the sizes in
        `spec`, growing the root disk if need be. Saved memory knows its volumes by mount path, not by id.
        """

    @abstractmethod
    def suspend(self, spec: Spec) -> Status:
        """Put away a guest whose agent has been quiesced, as SAVED or RESIDENT. On failure it keeps running."""

    @abstractmethod
    def stop(self, spec: Spec) -> None:
        """End the guest from any status, keeping every written file; drop its memory and free all but its disks."""

    @abstractmethod
    def destroy(self, machine_id: str) -> None:
        """Kill the guest and remove every trace of it but its volumes. Works for a machine that nothing else knows."""

    @abstractmethod
    def status(self, machine_id: str) -> Status:
        """Tell what state a guest is in. It must be cheap enough to ask of every machine every few seconds."""

    @abstractmethod
    def usage(self, machine_id: str) -> Usage:
        """Measure a guest from the host, since its last start. Zero for a guest with no process."""

    @abstractmethod
    def copy(self, spec: Spec, target: Path) -> bool:
        """Reflink a machine that is not running into a new folder, and say whether its memory came along."""

    @abstractmethod
    def paused(self, spec: Spec) -> AbstractContextManager[None]:
        """Hold a quiesced guest still, so that it and its volumes can be copied. After a crash, `start` lets it go."""

    @abstractmethod
    def flush(self, spec: Spec) -> None:
        """Get all that a running guest has written so far into the files of its disks."""

    @abstractmethod
    def mend_disks(self, machine_id: str) -> bool:
        """Let a running guest go on whose write the store has failed. False if it must boot again to write."""

    def caching(self, source: Path) -> AbstractContextManager[object]:
        """Keep what machines made from this folder read first in the host's cache, also while none of them runs."""
        return nullcontext()

    def watch_guests(self) -> None:  # noqa: B027
        """Do any background work that this host's guests need, perhaps for ever. The worker gives this a thread."""

    def apply_limits(self, spec: Spec) -> None:
        """With `live_resize`: give a running guest the CPU and memory in `spec`."""
        raise NotImplementedError

    def apply_mounts(self, spec: Spec) -> None:
        """With `live_volumes`: attach and detach until a running guest has exactly `spec.mounts`."""
        raise NotImplementedError

    def grow_mounted(self, spec: Spec, mount: Mount, size_gib: int) -> None:
        """With `live_volumes`: grow a volume that the running guest has mounted."""
        raise NotImplementedError
