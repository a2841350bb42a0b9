"""runc with a user namespace, a seccomp allow-list and few capabilities. It shares the host's kernel."""

import json
from pathlib import Path

from machines import linux, shell, userns
from machines.cgroups import Limits
from machines.errors import MachineError
from machines.network import links
from machines.runtimes.base import Availability, Spec
from machines.runtimes.container import seccomp
from machines.runtimes.oci import GUEST, Mounted, OciRuntime, config
from machines.runtimes.oci.mount_namespace import MountNamespace

_FIRST_HOST_ID = 2**26
_IDS = 65536
_AGENT_MEMORY_MIB = 32
_AGENT_PROCESSES = 64
_MAX_PTYS = 128
"""All containers of a host draw on one pool, of 3,072 by default."""
_INERT = ("ro", "nosuid", "nodev", "noexec")
_HIDDEN = (
    *("/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats"),
    *("/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/sys/firmware", "/sys/devices/virtual/block"),
    "/sys/devices/virtual/powercap",
)


class Container(OciRuntime):
    name = "container"
    program = "runc"
    honours_setuid = True

    def probe(self) -> Availability:
        found = super().probe()
        if not found.available:
            return found
        try:
            with userns.created(_FIRST_HOST_ID, _IDS):
                return Availability(True, self.name, "Containers share the host's kernel: use them for trusted code.")
        except MachineError as error:
            return Availability(False, self.name, str(error))

    def apply_limits(self, spec: Spec) -> None:
        try:
            root = Path(f"/proc/{self._agent_pid(spec.id)}/root")
            self._cgroup(spec.id).create(self._limits(spec))
            for path, size in config.memory_folder_sizes(spec).items():
                linux.reconfigure(root, path, "size", size)
        except OSError as error:
            raise MachineError(f"The host could not change the container's limits: {error.strerror}.") from error

    def _agent_pid(self, machine_id: str) -> int:
        return int(json.loads(shell.run(*self._command(machine_id), "state", GUEST))["pid"])

    def _limits(self, spec: Spec) -> Limits:
        return Limits(spec.cpu, spec.memory_mib + _AGENT_MEMORY_MIB, spec.max_processes + _AGENT_PROCESSES)

    def _command(self, machine_id: str) -> list[str | Path]:
        # The guest inherits these. Root needs CAP_SYS_RESOURCE, which it may lack, to set them in another's namespace.
        limits = ["prlimit", f"--nofile={config.open_files()}", "--core=0"]
        return [*limits, self.program, "--root", self.layout.oci_state(machine_id)]

    def _configure(self, spec: Spec, namespace: MountNamespace, mounted: Mounted) -> config.Config:
        # Files keep their ordinary owners on disk, so that images, forks and volumes need no chown.
        first_id = _FIRST_HOST_ID + spec.slot * _IDS
        root = namespace.subfolder("mapped")
        users = namespace.subfolder("namespaces") / "user"
        users.touch()
        with userns.created(first_id, _IDS) as user_namespace:
            linux.bind_idmapped(namespace.root, root, user_namespace)
            linux.mount(f"/proc/self/fd/{user_namespace}", users, "", linux.MS_BIND)
        # The container inherits the link's namespace but does not own it, so it could not mount its own sysfs.
        linux.setns(links.guest_side(self.layout, spec.id), linux.CLONE_NEWNET)
        sysfs = namespace.subfolder("sys")
        linux.mount("sysfs", sysfs, "sysfs", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)

        described = config.common(spec, self.name, root, mounted.tools, self._cgroup(spec.id).path)
        del described["process"]["rlimits"]
        next(each for each in described["mounts"] if each["type"] == "devpts")["options"] += (f"max={_MAX_PTYS}",)
        described["mounts"] += [
            config.bind(sysfs, "/sys", *_INERT),
            config.mount("/sys/fs/cgroup", "cgroup", *_INERT),
            config.mount("/dev/mqueue", "mqueue", "nosuid", "nodev", "noexec"),
        ]
        if spec.read_only_root and namespace.resolve("/etc/resolv.conf") == "/etc/resolv.conf":
            resolver = links.resolver_file(namespace.subfolder("resolver"))
            described["mounts"].append(config.bind(resolver, "/etc/resolv.conf", *_INERT))
        ids = [{"containerID": 0, "hostID": first_id, "size": _IDS}]
        described["linux"]["namespaces"] += [{"type": "user", "path": str(users)}, {"type": "cgroup"}]
        described["linux"] |= {
            "uidMappings": ids,
            "gidMappings": ids,
            "seccomp": seccomp.PROFILE,
            "maskedPaths": _HIDDEN,
            "readonlyPaths": ("/proc/sys", "/proc/sysrq-trigger"),
        }
        return described

    def _boot(self, spec: Spec) -> None:
        links.up(self.layout, spec, "veth")
        super()._boot(spec)

    def _release(self, machine_id: str) -> None:
        super()._release(machine_id)
        links.down(self.layout, machine_id)
