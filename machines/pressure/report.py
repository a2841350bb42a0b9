"""What the watcher has found and done, as a file that the worker reads and that the next watcher goes on from."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from machines.layout import Layout


class Disk(StrEnum):
    OK = "ok"
    LOW = "low"
    """The guests that write most are held."""
    FULL = "full"
    """Every guest is held, since any write may be the one that fails."""


class Hold(StrEnum):
    PAUSED = "paused"
    """Short of disk: its agent has stopped its processes, and still reads and deletes files."""
    FROZEN = "frozen"
    """Short of disk, and pausing did not stop its writes: the host has frozen it whole."""
    MEMORY = "memory"
    """It grew while the host was short of memory, and the host has frozen it whole."""


@dataclass(frozen=True)
class Report:
    disk: str = Disk.OK
    short_of_memory: bool = False
    holds: dict[str, str] = field(default_factory=dict)
    """A `Hold` by machine id."""
    paused: list[str] = field(default_factory=list)
    """The machines whose agents may have stopped their processes, also those that have yet to hear of a release."""

    def keeps_paused(self, machine_id: str) -> bool:
        """Whether a guest's processes are to stay paused. The watcher ends only a pause that it knows of."""
        return machine_id in self.holds and machine_id in self.paused


def read(layout: Layout) -> Report:
    try:
        return Report(**json.loads(_path(layout).read_bytes()))
    except (FileNotFoundError, ValueError):  # a power cut may leave it empty, where /run is on a disk
        return Report()


def write(layout: Layout, report: Report) -> None:
    draft = _path(layout).with_suffix(".new")
    draft.write_text(json.dumps(asdict(report)))
    draft.replace(_path(layout))


def _path(layout: Layout) -> Path:
    return layout.sockets / "pressure.json"
