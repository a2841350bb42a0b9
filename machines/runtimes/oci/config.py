"""The part of an OCI `config.json` that runc and runsc share."""

import resource
from pathlib import Path
from typing import Any

from machines.runtimes.base import Spec
from machines.runtimes.oci.mount_namespace import TOOLS

Config = dict[str, Any]

# What a package manager, sudo and a debugger need. They reach no further than the guest.
CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE"),
    "SYS_ADMIN",  # only for the agent to set the host name: it keeps this one from its children
)
_MAX_OPEN_FILES = 65536


def common(spec: Spec, runtime: str, root: Path, tools: Path, cgroup: str) -> Config:
    capabilities = [f"CAP_{name}" for name in CAPABILITIES]
    in_memory = memory_folder_sizes(spec)
    return {
        "ociVersion": "1.0.2",
        "hostname": "roost",
        "root": {"path": str(root), "readonly": spec.read_only_root},
        "process": {
            # A saved guest is restored with these same arguments: runsc may refuse any that differ.
            "args": [f"{TOOLS}/bin/agent", runtime],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "rlimits": [
                {"type": "RLIMIT_NOFILE", "soft": open_files(), "hard": open_files()},
                {"type": "RLIMIT_CORE", "soft": 0, "hard": 0},
            ],
        },
        "mounts": [
            mount("/proc", "proc", "nosuid", "nodev", "noexec"),
            mount("/dev", "tmpfs", "nosuid", "mode=755", "size=1m"),
            mount("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
            mount("/dev/shm", "tmpfs", "nosuid", "nodev", "mode=1777", f"size={in_memory['/dev/shm']}"),
            mount("/run", "tmpfs", "nosuid", "nodev", "mode=755", f"size={in_memory['/run']}"),
            mount("/run/lock", "tmpfs", "nosuid", "nodev", "mode=1777", "size=1m"),
            bind(tools, TOOLS, "ro", "nosuid", "nodev"),
        ],
        "linux": {
            "cgroupsPath": f"/{cgroup}",
            "namespaces": [{"type": kind} for kind in ("mount", "pid", "ipc", "uts")],
        },
    }


def open_files() -> int:
    """How many files each of a guest's processes may have open."""
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MAX_OPEN_FILES)


def memory_folder_sizes(spec: Spec) -> dict[str, str]:
    """The size of each tmpfs. Files in memory cannot be killed, so together they must leave room for the agent."""
    return {"/dev/shm": f"{spec.memory_mib // 2}m", "/run": f"{spec.memory_mib // 8}m"}


def mount(path: str, kind: str, *options: str) -> Config:
    return {"destination": path, "type": kind, "source": kind, "options": options}


def bind(source: Path, path: str, *options: str) -> Config:
    return {"destination": path, "type": "bind", "source": str(source), "options": ("bind", *options)}
