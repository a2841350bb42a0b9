"""What the agent must do differently on each runtime. The host's table of runtimes gives the values."""

import json
from dataclasses import dataclass

FILE = "traits.json"
"""Among the tools. It maps each argument that the agent may be started with to its traits."""


@dataclass(frozen=True)
class Traits:
    boots_system: bool = False
    """The agent starts on a bare kernel: it mounts /proc and the rest, finds the host's port, and powers off."""
    mounts_disks: bool = False
    """The guest mounts its own disks, so its root keeps CAP_SYS_ADMIN."""
    has_own_clock: bool = False
    """The clock and the random generator are not the host's, so both must be set after a restore."""
    configures_interface: bool = False
    """The agent gives the network interface its addresses and routes."""
    shares_host_kernel: bool = False
    """/proc/meminfo and `sync` would cover the whole host, so the agent reads its cgroup and never syncs."""
    offers_proxy: bool = False
    """There is no network interface, so the agent offers an HTTP proxy on loopback."""
    serves_sudo: bool = False
    """The kernel ignores the setuid bit, so the agent runs the commands of `sudo`."""
    enforces_limits: bool = False
    """The agent enforces the limits on memory and tasks, since reaching the host's would end the whole guest."""
    repairs_terminals: bool = False
    """The kernel sends no SIGWINCH, and may fail to open /dev/tty."""
    reports_deleted_files: bool = False
    """Memory cannot be saved while a deleted file is open, so `quiesce` lists such files."""
    avoids_epoll: bool = False
    """A restored epoll may never again report a descriptor that became ready during the save (google/gvisor issue
    13920). poll keeps no state to lose.
    """


def load(tools: str) -> dict[str, Traits]:
    with open(f"{tools}/{FILE}", "rb") as file:
        return {argument: Traits(**values) for argument, values in json.load(file).items()}
