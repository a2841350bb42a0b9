"""QEMU's `microvm` machine, on KVM where a guest really boots on it, else emulated."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from machines import artifacts, cgroups, disks, store
from machines.cgroups import MIB
from machines.errors import GuestUnreachable, MachineError
from machines.relay.client import Agent
from machines.runtimes.base import Availability, Mount, Runtime, Spec, Started, Status, Usage, machine_files
from machines.runtimes.microvm import drives, kvm, memory, record, volumes
from machines.runtimes.microvm.drives import Drive
from machines.runtimes.microvm.hardware import PROGRAM, Hardware
from machines.runtimes.microvm.monitor import Monitor
from machines.runtimes.microvm.qemu import Qemu, StateRefusedError
from machines.runtimes.microvm.record import ROOT_DISK, SAVED, SCRATCH_DISK, Guest
from machines.runtimes.microvm.templates import Template
from machines.runtimes.microvm.volumes import Volumes
from machines.waiting import wait_until

_READY_TIMEOUT_S = 120
_SHUTDOWN_TIMEOUT_S = 60
_EXIT_TIMEOUT_S = 10
_EMULATED = "MicroVMs are emulated: they are slow, and QEMU does not count emulation as a security boundary."


class MicroVM(Runtime):
    name = "microvm"

    def probe(self) -> Availability:
        if os.uname().machine != "x86_64":
            return Availability(False, "emulated", "MicroVMs need an x86-64 host.")
        for program, package in ((PROGRAM, "qemu-system-x86"), ("bwrap", "bubblewrap")):
            if not shutil.which(program):
                return Availability(False, "emulated", f"{program} is not installed. Install the package {package}.")
        if missing := cgroups.missing_controllers():
            return Availability(False, "emulated", f"The kernel lacks the cgroup controllers {', '.join(missing)}.")
        for device, module in (("/dev/loop-control", "loop"), ("/dev/net/tun", "tun")):
            if not Path(device).exists():
                return Availability(False, "emulated", f"This host has no {device}. Run `modprobe {module}`.")
        if obstacle := kvm.obstacle(self.layout):
            return Availability(True, "emulated", f"{_EMULATED} {obstacle}")
        return Availability(True, "kvm")

    def create(self, spec: Spec, source: Path | None = None) -> None:
        folder = self.layout.machine(spec.id)
        if folder.exists():
            return
        with _host_errors(), store.building(folder) as draft:
            draft.mkdir()
            if source is None:
                artifacts.clone_root(self.layout, spec.image, spec.disk_gib, draft / ROOT_DISK)
                return
            for file in machine_files(source):
                if file.name == memory.IMAGE:  # reflinks would share blocks, but not the pages cached from them
                    (draft / file.name).hardlink_to(file)
                else:
                    store.clone(file, draft / file.name)

    def start(self, spec: Spec) -> Started:
        with _host_errors():
            try:
                guest, memory_lost = self._resume(spec), ""
            except _MemoryLostError as error:
                guest, memory_lost = None, str(error)
            if guest is None:
                self._boot(spec)
            return Started(booted=guest is None, memory_lost=memory_lost)

    def suspend(self, spec: Spec) -> Status:
        folder, qemu = self.layout.machine(spec.id), Qemu(self.layout, spec.id)
        if not (folder / SAVED).exists():
            guest = self._running_guest(spec)
            with self._saving(spec), qemu.monitor() as monitor:
                try:
                    self._save(spec, guest, monitor)
                except (MachineError, OSError) as error:
                    _let_run(folder, monitor)
                    raise MachineError(f"Its memory could not be saved, so it keeps running: {error}") from error
        qemu.release()
        return Status.SAVED

    def stop(self, spec: Spec) -> None:
        folder, qemu = self.layout.machine(spec.id), Qemu(self.layout, spec.id)
        if qemu.alive() and not (folder / SAVED).exists():
            qemu.cgroup.thaw()  # if it is held, it has yet to write out its cache
            with suppress(MachineError):  # a guest that does not answer can only be cut off
                with qemu.monitor() as monitor:
                    monitor.call("cont")  # in case a suspend was interrupted
                Agent(self.layout, spec.id).call_retrying("shutdown", None, qemu.alive, _SHUTDOWN_TIMEOUT_S)
                wait_until(lambda: not qemu.alive(), _EXIT_TIMEOUT_S, "")
        with _host_errors():
            self._kill(spec)

    def destroy(self, machine_id: str) -> None:
        folder = self.layout.machine(machine_id)
        Qemu(self.layout, machine_id).release()
        store.remove(folder)
        store.remove(store.draft_of(folder))

    def status(self, machine_id: str) -> Status:
        if Qemu(self.layout, machine_id).alive():
            return Status.RUNNING
        return Status.SAVED if (self.layout.machine(machine_id) / SAVED).exists() else Status.OFF

    def usage(self, machine_id: str) -> Usage:
        qemu = Qemu(self.layout, machine_id)
        return qemu.cgroup.usage() if qemu.alive() else Usage(0, 0)

    def copy(self, spec: Spec, target: Path) -> bool:
        folder = self.layout.machine(spec.id)
        saved = (folder / SAVED).exists()
        if not saved and self.status(spec.id) == Status.RUNNING:
            raise MachineError("A running workspace cannot be copied. Suspend it first.")
        if not target.exists():
            with _host_errors(), store.building(target) as draft:
                draft.mkdir()
                for file in machine_files(folder) if saved else [folder / ROOT_DISK]:
                    store.clone(file, draft / file.name)
        return (target / SAVED).exists()

    @contextmanager
    def paused(self, spec: Spec) -> Iterator[None]:
        """Save the guest's memory, and let it run again after the block.

        QEMU runs on from the image that it has mapped, and its next save writes the same pages again, and more.
        """
        folder, guest = self.layout.machine(spec.id), self._running_guest(spec)
        with _host_errors(), self._saving(spec), Qemu(self.layout, spec.id).monitor() as monitor:
            try:
                self._save(spec, guest, monitor)
                yield
            finally:
                _let_run(folder, monitor)

    def caching(self, source: Path) -> AbstractContextManager[object]:
        return memory.shared(source / memory.IMAGE, self.layout.store / memory.SHARING_LOCK)

    def flush(self, spec: Spec) -> None:
        Agent(self.layout, spec.id).call_retrying("sync", None, Qemu(self.layout, spec.id).alive)

    def mend_disks(self, machine_id: str) -> bool:
        with Qemu(self.layout, machine_id).monitor() as monitor:
            # QEMU serves one caller at a time, so no save can finish between the two.
            if monitor.state() == "io-error" and not (self.layout.machine(machine_id) / SAVED).exists():
                monitor.call("cont")
        return True

    def apply_mounts(self, spec: Spec) -> None:
        with self._volumes(spec) as attached:
            attached.apply()

    def grow_mounted(self, spec: Spec, mount: Mount, size_gib: int) -> None:
        with self._volumes(spec) as attached:
            attached.grow(mount, size_gib)

    @cached_property
    def _isolation(self) -> str:
        found = self.probe()
        if not found.available:
            raise MachineError(found.detail)
        return found.isolation

    def _resume(self, spec: Spec) -> Guest | None:
        """Bring back the processes from before, if there were any."""
        folder, qemu = self.layout.machine(spec.id), Qemu(self.layout, spec.id)
        with _as_memory_lost():
            guest, saved = Guest.read(folder), store.read_json(folder / SAVED)
        if guest is None:
            return None
        if saved:
            self._restore(spec, guest, saved["seal"], saved["disks"])
        elif qemu.alive():
            with qemu.monitor() as monitor:
                monitor.call("cont")  # in case a suspend was interrupted
        else:
            raise _MemoryLostError("The microVM ended while it was running, as when its host restarts.")
        try:
            Agent(self.layout, spec.id).wait_ready(_READY_TIMEOUT_S, qemu.alive)
        except MachineError as error:
            if qemu.alive():  # it may only be slow: no reason to throw its memory away
                raise
            raise _MemoryLostError("The microVM ended as soon as its memory was restored.") from error
        if guest.plugs or spec.mounts:
            self.apply_mounts(spec)
        return guest

    def _restore(self, spec: Spec, guest: Guest, seal: str, fingerprints: dict[str, str]) -> None:
        folder, qemu = self.layout.machine(spec.id), Qemu(self.layout, spec.id)
        if incompatibility := guest.hardware.incompatibility(self._isolation):
            raise _MemoryLostError(incompatibility)
        # A fork's volumes are copies, under other ids.
        wanted = {(mount.path, mount.read_only): mount.volume_id for mount in spec.mounts}
        if any((path, plug.read_only) not in wanted for path, plug in guest.plugs.items()):
            raise _MemoryLostError("Its volumes have changed since its memory was saved.")
        plugs = {path: replace(plug, volume_id=wanted[path, plug.read_only]) for path, plug in guest.plugs.items()}
        if plugs != guest.plugs:
            guest.plugs = plugs
            guest.write(folder)
        qemu.release()
        attached = self._drives(spec, guest)
        for path, drive in attached.items():
            if disks.fingerprint(drive.file) != fingerprints.get(path):
                raise _MemoryLostError(f"The disk at {path} has changed since its memory was saved.")
        with _as_memory_lost():
            artifacts.tools(self.layout, guest.hardware.tools)
            state = memory.device_state(folder / memory.IMAGE, guest.hardware.memory_bytes, seal)
        try:
            with qemu.launched(spec, guest.hardware, folder / memory.IMAGE, [*attached.values()], state) as monitor:
                _let_run(folder, monitor)
        except StateRefusedError as error:  # any other failure is the host's, and the image is kept for another try
            raise _MemoryLostError(str(error)) from error

    def _boot(self, spec: Spec) -> None:
        folder = self.layout.machine(spec.id)
        self._kill(spec)
        disks.grow(folder / ROOT_DISK, spec.disk_gib)
        kernel, tools = artifacts.kernel(self.layout).name, artifacts.tools(self.layout).name
        guest = Guest(Hardware.current(self._isolation, spec.cpu, spec.memory_mib, kernel, tools), spec.read_only_root)
        template = Template(self.layout, guest.hardware)
        try:
            try:
                self._enter(spec, guest, template)
            except StateRefusedError:  # made by another version of QEMU
                template.discard()
                self._enter(spec, guest, template)
            guest.write(folder)
            if spec.mounts:
                self.apply_mounts(spec)
        except (MachineError, OSError):
            self._kill(spec)
            raise

    def _enter(self, spec: Spec, guest: Guest, template: Template) -> None:
        """Restore the template, and have its agent move into the machine's root disk."""
        folder, qemu = self.layout.machine(spec.id), Qemu(self.layout, spec.id)
        root, agent = Drive(folder / ROOT_DISK), Agent(self.layout, spec.id)
        size_bytes = root.file.stat().st_size
        state = template.link(folder / memory.IMAGE)
        with qemu.launched(spec, guest.hardware, folder / memory.IMAGE, [root], state) as monitor:
            monitor.call("cont")
            drives.resize(monitor, root.name, size_bytes)
            if spec.read_only_root:
                disks.create(folder / SCRATCH_DISK, spec.scratch_mib * MIB)
                drives.plug(monitor, Drive(folder / SCRATCH_DISK, volumes.SCRATCH_TARGET))
            agent.wait_ready(_READY_TIMEOUT_S, qemu.alive)
            args = {"size_bytes": size_bytes, "scratch": volumes.SCRATCH_TARGET if spec.read_only_root else None}
            agent.call_blocking("disks.root", args, timeout_s=volumes.TIMEOUT_S)

    @contextmanager
    def _saving(self, spec: Spec) -> Iterator[None]:
        cgroup = Qemu(self.layout, spec.id).cgroup
        with store.claiming(self.layout, self.usage(spec.id).memory_bytes, "its memory"), cgroup.exempt():
            yield

    def _save(self, spec: Spec, guest: Guest, monitor: Monitor) -> None:
        folder = self.layout.machine(spec.id)
        present = drives.plugged(monitor)
        plugs = {path: plug for path, plug in guest.plugs.items() if drives.name_of(plug.target) in present}
        if plugs != guest.plugs:  # an attach or a detach was interrupted
            guest.plugs = plugs
            guest.write(folder)
        seal = Qemu(self.layout, spec.id).save(monitor, guest.hardware, folder / memory.IMAGE)
        files = {path: drive.file for path, drive in self._drives(spec, guest).items()}
        store.sync(*files.values())
        fingerprints = {path: disks.fingerprint(file) for path, file in files.items()}
        store.write_json(folder / SAVED, {"seal": seal, "disks": fingerprints})

    def _kill(self, spec: Spec) -> None:
        """Kill the guest, make what it wrote durable, and drop all but its root disk."""
        folder = self.layout.machine(spec.id)
        Qemu(self.layout, spec.id).release()
        leftovers = [file for file in folder.glob("*") if file.name != ROOT_DISK]
        if not leftovers:
            return
        written = [self.layout.volume(mount.volume_id) for mount in spec.mounts if not mount.read_only]
        store.sync(*(file for file in (folder / ROOT_DISK, *written) if file.exists()))
        for file in sorted(leftovers, key=lambda each: each.name != record.GUEST):
            store.remove(file)
        store.sync(folder)

    def _drives(self, spec: Spec, guest: Guest) -> dict[str, Drive]:
        """The guest's drives by mount path, the root first."""
        folder = self.layout.machine(spec.id)
        scratch = {"/tmp": Drive(folder / SCRATCH_DISK, volumes.SCRATCH_TARGET)} if guest.read_only_root else {}
        plugged = {path: volumes.drive_of(self.layout, plug) for path, plug in guest.plugs.items()}
        return {"/": Drive(folder / ROOT_DISK), **scratch, **plugged}

    def _running_guest(self, spec: Spec) -> Guest:
        guest = Guest.read(self.layout.machine(spec.id))
        if guest is None or not Qemu(self.layout, spec.id).alive():
            raise GuestUnreachable("The microVM is not running.")
        return guest

    @contextmanager
    def _volumes(self, spec: Spec) -> Iterator[Volumes]:
        guest = self._running_guest(spec)
        with _host_errors(), Qemu(self.layout, spec.id).monitor() as monitor:
            yield Volumes(self.layout, spec, guest, monitor)


def _let_run(folder: Path, monitor: Monitor) -> None:
    """Mark the saved memory as out of date, and resume the guest.

    From here on the disks may change, and the image must never be restored over them.
    """
    (folder / SAVED).unlink(missing_ok=True)
    store.sync(folder)
    monitor.call("cont")


class _MemoryLostError(MachineError):
    """The processes from before cannot come back, however often it is tried."""


@contextmanager
def _as_memory_lost() -> Iterator[None]:
    try:
        yield
    except MachineError as error:
        raise _MemoryLostError(str(error)) from error


@contextmanager
def _host_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MachineError(f"The host could not set up the microVM: {error}") from error
