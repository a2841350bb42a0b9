"""The one list of runtimes. A new runtime is a package beside this file, and a row in it.

No runtime's package is imported here, so every process can read the table.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from guest.traits import Traits


@dataclass(frozen=True)
class Capabilities:
    saves_memory: bool
    live_volumes: bool
    """Volumes attach, detach and grow without a restart."""
    network_interface: bool
    volume_family: str
    """`block` where the guest's kernel mounts volumes, `host` where the host's does."""
    live_resize: bool = False
    """CPU and memory change without a restart."""


@dataclass(frozen=True)
class Isolation:
    """One way in which a runtime separates a guest from its host. A host's probe finds which one it offers."""

    name: str
    rank: int
    """The lowest is preferred."""
    label: str
    meaning: str
    """Shown to users beside the label."""
    policy_label: str
    """Shown to the admin who may forbid it."""
    may_be_default: bool = True
    """If not, a workspace gets it only by naming the runtime."""
    is_weak: bool = False
    """Unfit for hostile code, so a team gets it only when an admin allows it."""


@dataclass(frozen=True)
class Row:
    name: str
    label: str
    """As written in the middle of a sentence."""
    implementation: str
    """Its `Runtime` class, as `module:name`."""
    isolations: tuple[Isolation, ...]
    """The strongest first."""
    capabilities: Capabilities
    traits: Traits


_ROWS = (
    Row(
        name="microvm",
        label="microVM",
        implementation="machines.runtimes.microvm:MicroVM",
        isolations=(
            Isolation(
                name="kvm",
                rank=1,
                label="MicroVM",
                meaning="A kernel of its own, on hardware virtualisation.",
                policy_label="microVM on KVM",
            ),
            Isolation(
                name="emulated",
                rank=3,
                label="Emulated microVM",
                meaning="Slow, and QEMU does not count emulation as a security boundary.",
                policy_label="Emulated microVM: QEMU does not count it as a security boundary",
                is_weak=True,
            ),
        ),
        capabilities=Capabilities(saves_memory=True, live_volumes=True, network_interface=True, volume_family="block"),
        traits=Traits(boots_system=True, mounts_disks=True, has_own_clock=True, configures_interface=True),
    ),
    Row(
        name="gvisor",
        label="gVisor",
        implementation="machines.runtimes.gvisor:GVisor",
        isolations=(
            Isolation(
                name="gvisor",
                rank=2,
                label="gVisor",
                meaning="A kernel of its own, in user space.",
                policy_label="gVisor: a user-space kernel",
            ),
        ),
        capabilities=Capabilities(saves_memory=True, live_volumes=False, network_interface=False, volume_family="host"),
        traits=Traits(
            offers_proxy=True,
            serves_sudo=True,
            enforces_limits=True,
            repairs_terminals=True,
            reports_deleted_files=True,
            avoids_epoll=True,
        ),
    ),
    Row(
        name="container",
        label="container",
        implementation="machines.runtimes.container:Container",
        isolations=(
            Isolation(
                name="container",
                rank=4,
                label="Container",
                meaning="Shares the host's kernel. For code that you trust.",
                policy_label="Container: shares the host's kernel",
                may_be_default=False,
                is_weak=True,
            ),
        ),
        capabilities=Capabilities(
            saves_memory=False, live_volumes=False, network_interface=True, volume_family="host", live_resize=True
        ),
        traits=Traits(shares_host_kernel=True),
    ),
)

RUNTIMES = {row.name: row for row in _ROWS}
NAMES = tuple(RUNTIMES)
RUNTIME_OF = {isolation.name: row.name for row in _ROWS for isolation in row.isolations}
ISOLATIONS = {
    isolation.name: isolation
    for isolation in sorted((each for row in _ROWS for each in row.isolations), key=lambda each: each.rank)
}
"""In order of rank."""
DEFAULT_ISOLATIONS = tuple(name for name, isolation in ISOLATIONS.items() if isolation.may_be_default)
WEAK_ISOLATIONS = tuple(name for name, isolation in ISOLATIONS.items() if isolation.is_weak)


def in_words(items: Iterable[str], conjunction: str) -> str:
    """Join items as a sentence lists them: `a, b or c`."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def workspaces_of_family(volume_family: str) -> str:
    """Name the workspaces that can attach a volume of this family, for a message."""
    labels = (row.label for row in _ROWS if row.capabilities.volume_family == volume_family)
    return f"{in_words(labels, 'and')} workspaces"
