"""runsc: a kernel in user space, at native CPU speed, whose memory can be saved."""

import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from machines import artifacts, shell, store
from machines.cgroups import Limits
from machines.errors import MachineError, NoRoomError
from machines.runtimes.base import Availability, Spec, Status
from machines.runtimes.gvisor import checkpoint, processes, timer_slack
from machines.runtimes.oci import GUEST, Mounted, OciRuntime, config
from machines.runtimes.oci.mount_namespace import TOOLS, MountNamespace

logger = logging.getLogger(__name__)

_OLDEST_RELEASE = 20240729
_FLAGS = (
    "--network=none",
    "--overlay2=none",  # an overlay would keep written files in the sandbox, where a crash loses them
    "--file-access-mounts=exclusive",
    "--cpu-num-from-quota",
)
_OWN_MEMORY_MIB = 192
"""For the sandbox's kernel, the agent, and what a process takes before the agent's watchdog has killed it."""
_SAVE_TIMEOUT_S = 900


class GVisor(OciRuntime):
    name = "gvisor"
    program = "runsc"
    honours_setuid = False

    def probe(self) -> Availability:
        found = super().probe()
        if found.available and (release := release_date(self.program)) < _OLDEST_RELEASE:
            mend = "Install it from your distribution's backports, or from gvisor.dev."
            return Availability(False, self.name, f"runsc {release} is older than {_OLDEST_RELEASE}. {mend}")
        return found

    def watch_guests(self) -> None:
        if self.probe().available and release_date(self.program) < timer_slack.FIXED_IN_RELEASE:
            timer_slack.watch(self.layout)

    def suspend(self, spec: Spec) -> Status:
        status = self.status(spec.id)
        if status == Status.SAVED:
            return status
        if status != Status.OFF:
            try:
                self._save(spec)
            except (MachineError, OSError) as error:
                if isinstance(error, NoRoomError) and status == Status.RUNNING:
                    raise
                logger.warning("Freezing %s in place: %s", spec.id, error)
                checkpoint.discard(self.layout.machine(spec.id))
            else:
                self._release(spec.id)
                self._await_unmounted(spec)
                return Status.SAVED
        try:
            return super().suspend(spec)
        except MachineError:
            self._thaw(spec.id)
            raise

    def status(self, machine_id: str) -> Status:
        status = super().status(machine_id)
        if status == Status.OFF and checkpoint.exists(self.layout.machine(machine_id)):
            return Status.SAVED
        return Status.RESIDENT if status == Status.RUNNING and self._pause_note(machine_id).exists() else status

    def _hold(self, spec: Spec) -> None:
        try:
            self._save(spec)
        except (MachineError, OSError) as error:
            logger.warning("Copying %s without its memory: %s", spec.id, error)
            super()._hold(spec)
        else:
            self._cgroup(spec.id).create(self._limits(self._as_booted(spec)))

    def _has_saved_memory(self, folder: Path) -> bool:
        return checkpoint.exists(folder)

    def _save(self, spec: Spec) -> None:
        with (
            store.claiming(self.layout, self.usage(spec.id).memory_bytes, "its memory"),
            self._cgroup(spec.id).exempt(),
        ):
            self._checkpoint(spec)

    def _checkpoint(self, spec: Spec) -> None:
        """Pause the guest and write its memory to its folder.

        Left to itself, runsc ends the sandbox even when saving fails, so it is told to leave it running. The pause
        keeps the disks as the saved memory knows them.
        """
        folder, cgroup = self.layout.machine(spec.id), self._cgroup(spec.id)
        self._pause_note(spec.id).touch()
        self._set_paused(spec.id, True)
        if processes.holds_deleted_files(cgroup.pids()):
            raise MachineError("A deleted file is still open.")
        checkpoint.discard(folder)
        # The sandbox is charged for the cache of what it writes, and one that is at its limit must not die of that.
        limits = self._limits(self._as_booted(spec))
        cgroup.create(replace(limits, memory_mib=limits.memory_mib * 2))
        try:
            options = ("--leave-running", "--compression=none", f"--image-path={folder}")
            shell.run(*self._command(spec.id), "checkpoint", *options, GUEST, timeout_s=_SAVE_TIMEOUT_S)
            self._flush(spec)
            checkpoint.seal(folder)
        except (MachineError, OSError):
            checkpoint.discard(folder)
            cgroup.create(limits)
            raise

    def _restore(self, spec: Spec, record: config.Config) -> None:
        folder = self.layout.machine(spec.id)
        checkpoint.verify(folder)
        tools = artifacts.tools(self.layout, record["tools"])
        self._release(spec.id)
        self._launch(
            self._as_booted(spec), tools, "restore", f"--image-path={folder}", wrapper=checkpoint.unsealing(folder)
        )
        self._await_agent(spec.id)
        checkpoint.discard_spent(folder)

    def _thaw(self, machine_id: str) -> None:
        checkpoint.discard(self.layout.machine(machine_id))
        super()._thaw(machine_id)
        if self._pause_note(machine_id).exists():
            self._set_paused(machine_id, False)
            self._pause_note(machine_id).unlink()

    def _set_paused(self, machine_id: str, paused: bool) -> None:
        try:
            shell.run(*self._command(machine_id), "pause" if paused else "resume", GUEST)
        except MachineError as error:
            if f"in state {'paused' if paused else 'running'}" not in str(error):  # an earlier attempt got this far
                raise

    def _pause_note(self, machine_id: str) -> Path:
        """A file that exists while the guest may be paused. Asking runsc would take too long for `status`."""
        return self.layout.oci_state(machine_id) / "paused"

    def _await_agent(self, machine_id: str) -> None:
        super()._await_agent(machine_id)
        processes.shield_from_oom(self._cgroup(machine_id).pids())

    def _limits(self, spec: Spec) -> Limits:
        # The agent enforces the guest's process limit. This one counts host threads, and reaching it ends the sandbox.
        return Limits(spec.cpu, spec.memory_mib + _OWN_MEMORY_MIB, spec.max_processes * (spec.cpu + 4) + 512)

    def _command(self, machine_id: str) -> list[str | Path]:
        return [self.program, "--root", self.layout.oci_state(machine_id), *_FLAGS]

    def _configure(self, spec: Spec, namespace: MountNamespace, mounted: Mounted) -> config.Config:
        if namespace.resolve("/etc/sudoers"):
            # Ahead of the image's own in every usual PATH. A mount over that one would break its package's upgrades.
            namespace.link("/usr/local/bin/sudo", f"{TOOLS}/sudo/sudo")
        described = config.common(spec, self.name, namespace.root, mounted.tools, self._cgroup(spec.id).path)
        # Unless /tmp is a mount, runsc lays a file system in memory over it whenever it is empty.
        read_only = {"/tmp": False} if namespace.resolve("/tmp") == "/tmp" else {}
        read_only |= {path: disk.read_only for path, disk in mounted.mounts.items()}
        described["mounts"] += [
            config.mount("/sys", "sysfs", "ro", "noexec"),
            config.mount("/sys/fs/cgroup", "cgroup", "noexec"),
            *(
                config.bind(namespace.root / path[1:], path, "ro" if read_only[path] else "rw")
                for path in sorted(read_only)
            ),
        ]
        return described


@cache
def release_date(program: str) -> int:
    """The date in runsc's version. A build from source has none, and counts as recent."""
    found = re.search(r"20\d{6}", shell.run(program, "--version"))
    return int(found[0]) if found else _OLDEST_RELEASE
