"""Templates: a kernel and agent that have booted, saved before any root disk is mounted, so that all images share one.

Every boot of a workspace is a restore of the template for its hardware. They are a cache: a guest keeps its own hard
link to the memory image, so evicting a template never harms one.
"""

import os
from dataclasses import astuple, dataclass
from pathlib import Path

from machines import store
from machines.artifacts import cache
from machines.errors import MachineError
from machines.layout import Layout
from machines.relay.client import Agent
from machines.runtimes.base import Spec
from machines.runtimes.microvm import memory
from machines.runtimes.microvm.drives import Drive
from machines.runtimes.microvm.hardware import Hardware
from machines.runtimes.microvm.qemu import TEMPLATE_LIFETIME_S, Qemu
from machines.sweeps import guarded

KEPT = 8

_BUILDER = Spec("template", slot=0, image="")
_RECORD = "template.json"


@dataclass(frozen=True)
class Template:
    layout: Layout
    hardware: Hardware

    @property
    def folder(self) -> Path:
        return self.layout.store / "templates" / cache.digest(astuple(self.hardware))

    def link(self, image: Path) -> bytes:
        """Give a machine the template's memory, making the template if need be. Return its device state."""
        try:
            return self._link(image)
        except (MachineError, FileNotFoundError):  # not made yet, evicted, or damaged
            pass
        with cache.locked(self.folder.parent):  # there is one builder's cgroup, link and endpoint
            try:
                return self._link(image)
            except (MachineError, FileNotFoundError):
                self._make()
                return self._link(image)

    def discard(self) -> None:
        with cache.locked(self.folder.parent):
            store.remove(self.folder)

    def _link(self, image: Path) -> bytes:
        image.unlink(missing_ok=True)
        image.hardlink_to(self.folder / memory.IMAGE)
        os.utime(self.folder)
        record = store.read_json(self.folder / _RECORD) or {}
        return memory.device_state(image, self.hardware.memory_bytes, record.get("seal", ""))

    def _make(self) -> None:
        self.folder.parent.mkdir(exist_ok=True)
        store.remove(self.folder)
        for folder in sorted(self.folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)[: 1 - KEPT]:
            with guarded("evict the template", folder):
                store.remove(folder)
        qemu = Qemu(self.layout, _BUILDER.id)
        qemu.release()
        with store.building(self.folder) as draft:
            draft.mkdir()
            image, stand_in = draft / memory.IMAGE, draft / "root.img"
            memory.create_blank(image, self.hardware.memory_bytes)
            memory.create_blank(stand_in, 2**20)
            with qemu.launched(_BUILDER, self.hardware, image, [Drive(stand_in)], state=None) as monitor:
                monitor.call("cont")
                Agent(self.layout, qemu.id).wait_ready(TEMPLATE_LIFETIME_S / 2, qemu.alive)
                seal = qemu.save(monitor, self.hardware, image)
            qemu.release()
            stand_in.unlink()
            store.write_json(draft / _RECORD, {"seal": seal})
