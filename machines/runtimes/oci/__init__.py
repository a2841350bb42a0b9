"""What the gVisor and container runtimes share: disks that the host mounts, a cgroup, and freezing in place."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar

from machines import artifacts, cgroups, disks, loop, store
from machines.cgroups import MIB, Cgroup, Limits
from machines.errors import MachineError
from machines.relay.client import Agent
from machines.runtimes.base import Availability, Runtime, Spec, Started, Status, Usage, machine_files
from machines.runtimes.oci import stream
from machines.runtimes.oci.config import Config
from machines.runtimes.oci.mount_namespace import Disk, MountNamespace, has_failed, in_mount_namespace

RECORD = "guest.json"
"""How the guest was booted. It exists from a boot until the next stop."""
GUEST = "guest"
"""Its name to runc or runsc. Each guest has a state folder to itself, and a socket in there needs a short path."""

_READY_TIMEOUT_S = 120
_SHUTDOWN_TIMEOUT_S = 20


@dataclass(frozen=True)
class Mounted:
    """What is mounted in a guest's mount namespace."""

    tools: Path
    mounts: dict[str, Disk]
    """All but the root, by resolved path."""


class OciRuntime(Runtime):
    program: ClassVar[str]
    honours_setuid: ClassVar[bool]

    @abstractmethod
    def _limits(self, spec: Spec) -> Limits:
        """The spec's limits, with what the runtime itself needs on top."""

    @abstractmethod
    def _configure(self, spec: Spec, namespace: MountNamespace, mounted: Mounted) -> Config:
        """Finish the mount namespace, and return the guest's OCI configuration."""

    @abstractmethod
    def _command(self, machine_id: str) -> list[str | Path]:
        """The runtime's program with its global flags."""

    def probe(self) -> Availability:
        if not shutil.which(self.program):
            return Availability(False, self.name, f"{self.program} is not installed. Install the package of that name.")
        if missing := cgroups.missing_controllers():
            return Availability(False, self.name, f"The kernel lacks the cgroup controllers {', '.join(missing)}.")
        if not Path("/dev/loop-control").exists():
            return Availability(False, self.name, "This host has no loop devices. Run `modprobe loop`.")
        return Availability(True, self.name)

    def create(self, spec: Spec, source: Path | None = None) -> None:
        folder = self.layout.machine(spec.id)
        if folder.exists():
            return
        with store.building(folder) as draft:
            draft.mkdir()
            if source is None:
                artifacts.clone_root(self.layout, spec.image, spec.disk_gib, draft / "root.img")
            else:
                for file in machine_files(source):
                    store.clone(file, draft / file.name)

    def start(self, spec: Spec) -> Started:
        folder = self.layout.machine(spec.id)
        memory_lost = ""
        try:
            if record := store.read_json(folder / RECORD):
                self._continue(spec, record)
                return Started(booted=False)
        except _NoAnswerError:
            raise
        except MachineError as error:
            memory_lost = str(error)
        self.stop(spec)
        try:
            self._boot(spec)
        except MachineError:
            self.stop(spec)
            raise
        return Started(booted=True, memory_lost=memory_lost)

    def suspend(self, spec: Spec) -> Status:
        if self.status(spec.id) == Status.OFF:
            raise MachineError("The workspace's processes have ended, so there is nothing to suspend.")
        cgroup = self._cgroup(spec.id)
        cgroup.freeze()
        try:
            self._flush(spec)
        except MachineError:
            cgroup.thaw()
            raise
        return Status.RESIDENT

    def stop(self, spec: Spec) -> None:
        folder = self.layout.machine(spec.id)
        if self.status(spec.id) == Status.RUNNING and not self._cgroup(spec.id).is_held():
            with suppress(MachineError):  # a courtesy to its processes: their files are in the host's cache already
                Agent(self.layout, spec.id).call_blocking("shutdown", timeout_s=_SHUTDOWN_TIMEOUT_S)
        self._release(spec.id)
        self._await_unmounted(spec)
        leftovers = [file for file in folder.glob("*") if file.name != "root.img"]
        for file in leftovers:
            store.remove(file)
        if leftovers:
            store.sync(folder)

    def destroy(self, machine_id: str) -> None:
        folder = self.layout.machine(machine_id)
        self._release(machine_id)
        store.remove(folder)
        store.remove(store.draft_of(folder))

    def status(self, machine_id: str) -> Status:
        cgroup = self._cgroup(machine_id)
        if not cgroup.pids():
            return Status.OFF
        # A hold is thawed before its note goes, so the second look sees one that ends in between.
        suspended = cgroup.is_frozen() and not cgroup.is_held() and cgroup.is_frozen()
        return Status.RESIDENT if suspended else Status.RUNNING

    def usage(self, machine_id: str) -> Usage:
        cgroup = self._cgroup(machine_id)
        return cgroup.usage() if cgroup.pids() else Usage(0, 0)

    def copy(self, spec: Spec, target: Path) -> bool:
        folder = self.layout.machine(spec.id)
        if self.status(spec.id) == Status.RUNNING:
            raise MachineError("A running workspace cannot be copied. Suspend it first.")
        if not target.exists():
            self._flush(spec)
            with store.building(target) as draft:
                draft.mkdir()
                for file in machine_files(folder) if self._has_saved_memory(folder) else [folder / "root.img"]:
                    store.clone(file, draft / file.name)
        return (target / RECORD).exists()

    @contextmanager
    def paused(self, spec: Spec) -> Iterator[None]:
        try:
            self._hold(spec)
            yield
        finally:
            self._thaw(spec.id)

    def flush(self, spec: Spec) -> None:
        Agent(self.layout, spec.id).call_retrying("sync", None, lambda: self.status(spec.id) == Status.RUNNING)
        self._flush(spec)

    def mend_disks(self, machine_id: str) -> bool:
        return not any(map(has_failed, self._cgroup(machine_id).devices()))

    def _hold(self, spec: Spec) -> None:
        self._cgroup(spec.id).freeze()

    def _has_saved_memory(self, folder: Path) -> bool:
        return False

    def _continue(self, spec: Spec, record: Config) -> None:
        """Bring back the processes from before, or raise with the reason why they are lost."""
        if record["mounts"] != _mount_points(spec):
            raise MachineError("Its volumes have changed.")
        if self._cgroup(spec.id).pids():
            self._thaw(spec.id)
            self._await_agent(spec.id)
        else:
            self._restore(spec, record)

    def _thaw(self, machine_id: str) -> None:
        self._cgroup(machine_id).thaw()

    def _as_booted(self, spec: Spec) -> Spec:
        """The spec with the sizes that the guest booted with, which a resize changes only at its next boot."""
        record = store.read_json(self.layout.machine(spec.id) / RECORD)
        return replace(spec, **record["sizes"]) if record else spec

    def _restore(self, spec: Spec, record: Config) -> None:
        raise MachineError("Its processes were held in the host's memory, and have ended.")

    def _boot(self, spec: Spec) -> None:
        folder = self.layout.machine(spec.id)
        disks.grow(folder / "root.img", spec.disk_gib)
        if spec.read_only_root:
            disks.create(folder / "scratch.img", spec.scratch_mib * MIB)
        tools = artifacts.tools(self.layout)
        self._launch(spec, tools, "run")
        sizes = {name: value for name, value in asdict(spec).items() if name not in ("id", "slot", "mounts")}
        store.write_json(folder / RECORD, {"tools": tools.name, "sizes": sizes, "mounts": _mount_points(spec)})
        self._await_agent(spec.id)

    def _launch(self, spec: Spec, tools: Path, *action: str | Path, wrapper: Sequence[str | Path] = ()) -> None:
        cgroup = self._cgroup(spec.id)
        cgroup.create(self._limits(spec))

        def launch(namespace: MountNamespace) -> None:
            root, *others = self._disks(spec)
            namespace.mount_root(root.file, setuid=self.honours_setuid)
            mounted = Mounted(namespace.bind(tools / "tree", "tools"), {})
            if not namespace.resolve("/tmp"):
                _open_to_all(namespace.make_plain_folder("/tmp"))
            for disk in others:
                if disk.path == "/tmp":
                    namespace.make_plain_folder("/tmp")
                mounted.mounts[namespace.mount(disk)] = disk
                if disk.file.name == "scratch.img":
                    _open_to_all(namespace.root / "tmp")
            for device in namespace.devices:
                cgroup.limit_io(device, spec.disk_io_mibps)
            (namespace.folder / "config.json").write_text(json.dumps(self._configure(spec, namespace, mounted)))
            with stream.created(self.layout.endpoint(spec.id)) as (stdin, stdout):
                namespace.launch(
                    self.program, [*wrapper, *self._command(spec.id), *action, "--detach", GUEST], stdin, stdout
                )

        in_mount_namespace(self.layout, launch)

    def _await_agent(self, machine_id: str) -> None:
        cgroup = self._cgroup(machine_id)
        stream.share(self.layout.endpoint(machine_id))
        try:
            Agent(self.layout, machine_id).wait_ready(_READY_TIMEOUT_S, lambda: bool(cgroup.pids()))
        except MachineError as error:
            if cgroup.pids():
                raise _NoAnswerError(str(error)) from error
            raise

    def _disks(self, spec: Spec) -> list[Disk]:
        """The guest's disks in the order of mounting: the root first, and each other after any that it lies in."""
        folder = self.layout.machine(spec.id)
        scratch = [Disk(folder / "scratch.img", "/tmp")] if spec.read_only_root else []
        volumes = [Disk(self.layout.volume(each.volume_id), each.path, each.read_only) for each in spec.mounts]
        return [Disk(folder / "root.img", "/"), *scratch, *sorted(volumes, key=lambda disk: disk.path)]

    def _writable_files(self, spec: Spec) -> list[Path]:
        return [disk.file for disk in self._disks(spec) if not disk.read_only and disk.file.exists()]

    def _flush(self, spec: Spec) -> None:
        def flush_each(namespace: MountNamespace) -> None:
            for file in self._writable_files(spec):
                namespace.flush(file)

        in_mount_namespace(self.layout, flush_each)

    def _await_unmounted(self, spec: Spec) -> None:
        for file in self._writable_files(spec):
            with loop.locked(file):
                pass

    def _release(self, machine_id: str) -> None:
        """Kill the guest, and free all that it has outside its folder."""
        self._cgroup(machine_id).remove()
        store.remove(self.layout.oci_state(machine_id))
        store.remove(self.layout.endpoint(machine_id))

    def _cgroup(self, machine_id: str) -> Cgroup:
        return Cgroup(self.layout, machine_id)


class _NoAnswerError(MachineError):
    """The guest lives but cannot be reached, perhaps for want of a relay: no reason to throw its memory away."""


def _mount_points(spec: Spec) -> dict[str, bool]:
    return {mount.path: mount.read_only for mount in spec.mounts}


def _open_to_all(folder: Path) -> None:
    shutil.chown(folder, 0, 0)
    folder.chmod(0o1777)
