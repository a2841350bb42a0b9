"""What a machine's folder says about its guest, from a boot until the next stop."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from machines import store
from machines.errors import MachineError
from machines.runtimes.microvm.hardware import Hardware

GUEST = "guest.json"
SAVED = "saved.json"
"""Exists only while the memory image is current: from the end of a save until just before the guest runs again."""
ROOT_DISK, SCRATCH_DISK = "root.img", "scratch.img"


@dataclass(frozen=True)
class Plug:
    """A volume that is, or is about to be, on the guest's bus."""

    target: int
    volume_id: str
    read_only: bool


@dataclass
class Guest:
    hardware: Hardware
    read_only_root: bool
    plugs: dict[str, Plug] = field(default_factory=dict)
    """By mount path."""

    @classmethod
    def read(cls, folder: Path) -> "Guest | None":
        if (found := store.read_json(folder / GUEST)) is None:
            return None
        try:
            plugs = {path: Plug(**plug) for path, plug in found["plugs"].items()}
            return cls(Hardware(**found["hardware"]), found["read_only_root"], plugs)
        except (KeyError, TypeError):
            raise MachineError(f"{GUEST} does not describe a microVM.") from None

    def write(self, folder: Path) -> None:
        store.write_json(folder / GUEST, asdict(self))
