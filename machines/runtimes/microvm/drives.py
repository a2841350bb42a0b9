"""Disks as QEMU sees them. It is handed descriptors, so it can open no file of the store."""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machines import disks, loop
from machines.errors import MachineError
from machines.runtimes.microvm.monitor import Monitor
from machines.waiting import wait_until

ROOT = "root"
THROTTLE = "throttle"
MAX_TARGET = 255


@dataclass(frozen=True)
class Drive:
    file: Path
    target: int | None = None
    """Its address on the SCSI bus, which can hot-plug. The root disk has none: virtio-blk is faster."""
    read_only: bool = False

    @property
    def name(self) -> str:
        return ROOT if self.target is None else name_of(self.target)

    @property
    def fdset(self) -> int:
        return MAX_TARGET + 1 if self.target is None else self.target

    def open(self) -> int:
        """Open and lock the disk.

        The lock travels with the descriptor, so it lasts exactly as long as QEMU can write.
        """
        try:
            if self.read_only:
                disks.replay_journal(self.file)
            with loop.locked(self.file, read_only=self.read_only) as opened:
                fcntl.fcntl(opened, fcntl.F_SETFL, os.O_DIRECT)  # the guest has a page cache of its own
                return os.dup(opened.fileno())
        except FileNotFoundError:
            raise MachineError(f"The disk {self.file.name} is not on this host.") from None

    def backend(self) -> dict[str, Any]:
        file = {"driver": "file", "filename": f"/dev/fdset/{self.fdset}", "locking": "off"}
        return {
            "driver": "throttle",
            "node-name": self.name,
            "throttle-group": THROTTLE,
            "read-only": self.read_only,
            "discard": "unmap",
            "cache": {"direct": True},
            "file": file | {"node-name": f"{self.name}-file", "discard": "unmap"},
        }

    def device(self) -> dict[str, Any]:
        # A write that fails pauses the guest, and is made again when it goes on. So the guest never sees a full store.
        common = {"id": f"{self.name}-device", "drive": self.name, "werror": "stop"}
        if self.target is None:
            return {"driver": "virtio-blk-device"} | common
        return {"driver": "scsi-hd", "bus": "scsi.0", "scsi-id": self.target, "lun": 0} | common


def name_of(target: int) -> str:
    return f"disk{target}"


def plugged(monitor: Monitor) -> set[str]:
    return {block.get("qdev", "").removesuffix("-device") for block in monitor.call("query-block")}


def plug(monitor: Monitor, drive: Drive) -> None:
    assert drive.target is not None
    unplug(monitor, drive.target)  # whatever an interrupted attempt left
    fd = drive.open()
    try:
        monitor.call("add-fd", {"fdset-id": drive.fdset}, fd)
    finally:
        os.close(fd)
    monitor.call("blockdev-add", drive.backend())
    monitor.call("device_add", drive.device())


def unplug(monitor: Monitor, target: int) -> None:
    name = name_of(target)
    if name in plugged(monitor):
        monitor.call("device_del", {"id": f"{name}-device"})

    def released() -> bool:
        with suppress(MachineError):  # the device lets go a moment after it has left the bus
            monitor.call("blockdev-del", {"node-name": name})
        return all(node["node-name"] != name for node in monitor.call("query-named-block-nodes", {"flat": True}))

    wait_until(released, 60, "QEMU did not let go of the volume.")
    with suppress(MachineError):  # there is none
        monitor.call("remove-fd", {"fdset-id": target})


def resize(monitor: Monitor, name: str, size_bytes: int) -> None:
    """Set a drive's size and tell the guest, even if the file had that size already."""
    monitor.call("block_resize", {"node-name": name, "size": size_bytes})
