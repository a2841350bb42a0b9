"""Volumes of a running guest. A plug is recorded before it is made and after it is undone, so a rerun finds it."""

from contextlib import suppress
from pathlib import Path

from machines import disks, store
from machines.errors import GuestError, MachineError
from machines.layout import Layout
from machines.relay.client import Agent
from machines.runtimes.base import Mount, Spec
from machines.runtimes.microvm import drives
from machines.runtimes.microvm.drives import Drive
from machines.runtimes.microvm.monitor import Monitor
from machines.runtimes.microvm.record import Guest, Plug

SCRATCH_TARGET = 0
TIMEOUT_S = 180


def drive_of(layout: Layout, plug: Plug) -> Drive:
    return Drive(layout.volume(plug.volume_id), plug.target, plug.read_only)


class Volumes:
    def __init__(self, layout: Layout, spec: Spec, guest: Guest, monitor: Monitor) -> None:
        self._layout, self._spec, self._guest, self._monitor = layout, spec, guest, monitor
        self._folder: Path = layout.machine(spec.id)
        self._agent = Agent(layout, spec.id)

    def apply(self) -> None:
        for path, plug in sorted(self._guest.plugs.items(), reverse=True):
            if Mount(plug.volume_id, path, plug.read_only) not in self._spec.mounts:
                self._detach(path)
        for mount in sorted(self._spec.mounts, key=lambda each: each.path):
            self._attach(mount)

    def grow(self, mount: Mount, size_gib: int) -> None:
        plug = self._guest.plugs.get(mount.path)
        if plug is None or plug.read_only:
            raise MachineError("A volume can only grow while it is detached, or attached for writing.")
        drive = drive_of(self._layout, plug)
        drives.resize(self._monitor, drive.name, max(size_gib * disks.GIB, drive.file.stat().st_size))
        store.sync(drive.file)
        self._mount(mount.path, drive)

    def _attach(self, mount: Mount) -> None:
        plugs = self._guest.plugs
        is_new = mount.path not in plugs
        if is_new:
            free = set(range(SCRATCH_TARGET + 1, drives.MAX_TARGET + 1)) - {plug.target for plug in plugs.values()}
            if not free:
                raise MachineError(f"A microVM takes at most {drives.MAX_TARGET} volumes.")
            plugs[mount.path] = Plug(min(free), mount.volume_id, mount.read_only)
            self._guest.write(self._folder)
        drive = drive_of(self._layout, plugs[mount.path])
        try:
            if drive.name not in drives.plugged(self._monitor):
                drives.plug(self._monitor, drive)
            self._mount(mount.path, drive)
        except MachineError:
            if is_new:
                with suppress(MachineError):
                    self._detach(mount.path)
            raise

    def _mount(self, path: str, drive: Drive) -> None:
        size_bytes = drive.file.stat().st_size
        args = {"target": drive.target, "path": path, "read_only": drive.read_only, "size_bytes": size_bytes}
        self._agent.call_blocking("disks.mount", args, timeout_s=TIMEOUT_S)

    def _detach(self, path: str) -> None:
        plug = self._guest.plugs[path]
        try:
            self._agent.call_blocking("disks.unmount", {"target": plug.target}, timeout_s=TIMEOUT_S)
        except GuestError as error:
            if error.code != "EBUSY":
                raise
            advice = "End the processes that have files or their working folder there, or stop the workspace."
            raise GuestError("EBUSY", f"The volume at {path} is busy. {advice}") from None
        drives.unplug(self._monitor, plug.target)
        with suppress(FileNotFoundError):
            store.sync(self._layout.volume(plug.volume_id))
        del self._guest.plugs[path]
        self._guest.write(self._folder)
