"""One machine's QEMU process: launching it, and moving its state in and out."""

import fcntl
import json
import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from machines import artifacts, cgroups, linux, phases, store
from machines.cgroups import MIB, Cgroup, Limits
from machines.errors import MachineError
from machines.layout import Layout
from machines.network import links
from machines.runtimes.base import Spec
from machines.runtimes.microvm import drives, kvm, memory
from machines.runtimes.microvm.confinement import Confinement, node_folder
from machines.runtimes.microvm.drives import Drive
from machines.runtimes.microvm.hardware import CODE_CACHE_MIB, Hardware
from machines.runtimes.microvm.monitor import Monitor
from machines.waiting import wait_until

TEMPLATE_LIFETIME_S = 600

_OVERHEAD_MIB = 128 + CODE_CACHE_MIB
_THREADS = 256
_TOOLS_FDSET = drives.MAX_TARGET + 2
_LOAD_TIMEOUT_S = 120
_OUTPUT_BYTES, _REPORTED_CHARACTERS = 64 * 1024, 1500
# Joins the cgroup before anything else runs, then leaves the caller's session and family. Should the host's memory run
# out after all, the kernel ends a guest before any of Roost's own processes.
_DETACH = (
    'while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done; shift; '
    'echo 1000 >/proc/self/oom_score_adj; exec setsid --fork "$@"'
)


class StateRefusedError(MachineError):
    """QEMU started, but cannot load the saved device state."""


class Qemu:
    def __init__(self, layout: Layout, machine_id: str) -> None:
        self.layout = layout
        self.id = machine_id
        self.cgroup = Cgroup(layout, machine_id)
        self._endpoint = layout.endpoint(machine_id)

    def alive(self) -> bool:
        return bool(self.cgroup.pids())

    def monitor(self) -> closing[Monitor]:
        return closing(Monitor(self._endpoint / "monitor.sock"))

    @contextmanager
    def launched(
        self, spec: Spec, hardware: Hardware, image: Path, disks: Sequence[Drive], state: bytes | None
    ) -> Iterator[Monitor]:
        """Start QEMU, paused, on a memory image and its device state; with no state, ready to boot the kernel.

        If this or the block fails, the process is gone, and the error ends with what it and the guest printed.
        """
        with ExitStack() as held:
            output = _bounded_log(held)
            try:
                self._spawn(spec, hardware, image, disks, output, held, booting=state is None)
                with self.monitor() as monitor:
                    if state is not None:
                        _load(monitor, state)
                    yield monitor
            except (MachineError, OSError) as error:
                self.release()
                said = os.pread(output, _OUTPUT_BYTES, 0).replace(b"\0", b"").decode(errors="replace")
                kind = StateRefusedError if isinstance(error, StateRefusedError) else MachineError
                raise kind(f"{error} {said[-_REPORTED_CHARACTERS:]}".strip()) from error

    def save(self, monitor: Monitor, hardware: Hardware, image: Path) -> str:
        """Pause the guest, flush its disks and replace its memory image. Return the image's seal."""
        monitor.call("stop")
        # A paused QEMU keeps removed descriptors, so a second attempt must not meet those of the first.
        fdset = 1 + max(each["fdset-id"] for each in monitor.call("query-fdsets"))
        with os.fdopen(os.memfd_create("state"), "rb") as state:
            with linux.opened(Path(f"/proc/self/fd/{state.fileno()}"), os.O_WRONLY) as writer:
                monitor.call("add-fd", {"fdset-id": fdset}, writer)
            # Despite its name, this needs no Xen. It is a migration stream without the RAM.
            monitor.call("xen-save-devices-state", {"filename": f"/dev/fdset/{fdset}", "live": False})
            monitor.call("remove-fd", {"fdset-id": fdset})
            return memory.save(image, self.cgroup.pids(), hardware.memory_bytes, state.read(memory.MAX_STATE_BYTES))

    def release(self) -> None:
        """Kill the process, and free all that it has outside the store."""
        self.cgroup.remove()
        links.down(self.layout, self.id)
        store.remove(self._endpoint)
        store.remove(node_folder(self.cgroup.name))

    def _spawn(
        self,
        spec: Spec,
        hardware: Hardware,
        image: Path,
        disks: Sequence[Drive],
        output: int,
        held: ExitStack,
        *,
        booting: bool,
    ) -> None:
        # The host's page tables for the guest's memory are charged to the group too, twice over under KVM.
        self.cgroup.create(Limits(hardware.cpu, hardware.memory_mib * 129 // 128 + _OVERHEAD_MIB, _THREADS))
        confinement = Confinement(self.cgroup.name, spec.slot, held)
        confinement.show_memory(image, lock=self.layout.store / memory.SHARING_LOCK)
        if hardware.isolation == "kvm":
            confinement.show_device(kvm.DEVICE, str(kvm.DEVICE))
        argv = [*hardware.arguments(), *self._devices(spec, hardware, disks, confinement)]
        if booting:
            confinement.show_kernel(artifacts.kernel(self.layout, hardware.kernel))
            # Nothing else would end a template's guest if its builder were killed.
            argv = ["timeout", "--signal=KILL", str(TEMPLATE_LIFETIME_S), *argv, *hardware.boot_arguments()]
        else:
            argv += ["-incoming", "defer"]
        # On cgroup v1, a lone thread moves without the wait that moving a process takes.
        joins = [file if cgroups.unified() else file.with_name("tasks") for file in self.cgroup.procs_files()]
        phases.passed("prepared")
        try:
            subprocess.call(
                ["sh", "-c", _DETACH, "sh", *joins, "--", *confinement.prefix(), *argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                env={"PATH": os.environ["PATH"]},  # the worker's own variables hold secrets
                pass_fds=confinement.fds,
            )
        finally:
            confinement.close_fds()  # or the monitor's socket would outlive a QEMU that fails to start

    def _devices(self, spec: Spec, hardware: Hardware, disks: Sequence[Drive], confinement: Confinement) -> list[str]:
        """QEMU's arguments for the guest's memory and devices.

        The order of the virtio devices gives them their addresses, which saved memory relies on.
        """
        link = links.up(self.layout, spec, "tap")
        tap = confinement.give(links.open_tap(link))
        monitor = confinement.give(self._listener("monitor.sock", 0o600).detach())
        agent = confinement.give(self._listener("agent.sock", 0o660).detach())
        tools = confinement.give(os.open(artifacts.tools(self.layout, hardware.tools) / "tools.img", os.O_RDONLY))
        rate, operations = spec.disk_io_mibps * MIB, cgroups.operations_per_s(spec.disk_io_mibps)
        rates = f"x-bps-read={rate},x-bps-write={rate},x-iops-read={operations},x-iops-write={operations}"
        # Where the host merges equal pages, the time that a write takes tells a guest what another one holds.
        ram = f"size={hardware.memory_mib}M,mem-path=/memory,share=off,merge=off"
        argv = [
            *("-S", "-machine", "memory-backend=ram,suppress-vmdesc=on"),
            *("-global", "migration.send-configuration=off"),  # a stream of device state has no such section
            *("-global", "virtio-mmio.force-legacy=off"),
            *("-object", f"memory-backend-file,id=ram,{ram}"),
            *("-object", f"throttle-group,id={drives.THROTTLE},{rates}"),
            *("-chardev", f"socket,id=monitor,fd={monitor},server=on,wait=off", "-mon", "monitor,mode=control"),
            *("-chardev", f"socket,id=agent,fd={agent},server=on,wait=off"),
            *("-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=agent,nr=1"),
            *("-netdev", f"tap,id=link,fd={tap}", "-device", f"virtio-net-device,netdev=link,mac={link.mac}"),
            *("-device", "virtio-scsi-device,id=scsi"),
            *("-add-fd", f"fd={tools},set={_TOOLS_FDSET}"),
            *("-blockdev", f"file,node-name=tools,filename=/dev/fdset/{_TOOLS_FDSET},read-only=on,locking=off"),
            *("-device", "virtio-blk-device,drive=tools"),
        ]
        for drive in disks:
            argv += ["-add-fd", f"fd={confinement.give(drive.open())},set={drive.fdset}"]
            argv += ["-blockdev", json.dumps(drive.backend()), "-device", json.dumps(drive.device())]
        return argv

    def _listener(self, name: str, mode: int) -> socket.socket:
        """Make a listening socket for QEMU to inherit, so that it needs no folder of the host's.

        The socket appears only once it can be connected to.
        """
        self._endpoint.mkdir(mode=0o750, parents=True, exist_ok=True)
        draft = store.draft_of(self._endpoint / name)
        draft.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(draft))
        listener.listen()
        for path, wanted in ((draft, mode), (self._endpoint, 0o750)):
            os.chown(path, -1, self._endpoint.parent.stat().st_gid)
            path.chmod(wanted)
        draft.replace(self._endpoint / name)
        return listener


def _load(monitor: Monitor, state: bytes) -> None:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            monitor.call("getfd", {"fdname": "state"}, theirs.fileno())
        monitor.call("migrate-incoming", {"uri": "fd:state"})
        ours.settimeout(_LOAD_TIMEOUT_S)
        with suppress(ConnectionError):  # it exits at the first thing that it cannot load
            ours.sendall(state)
    try:
        wait_until(lambda: monitor.state() != "inmigrate", _LOAD_TIMEOUT_S, "It took too long.")
    except MachineError as error:
        raise StateRefusedError(f"QEMU could not load the saved state. {error}") from error


def _bounded_log(held: ExitStack) -> int:
    """A file that cannot grow, since the guest writes to it through its console."""
    log = os.memfd_create("output", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
    held.callback(os.close, log)
    os.ftruncate(log, _OUTPUT_BYTES)
    fcntl.fcntl(log, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
    return log
