"""What the host has told the agent about its workspace."""

from dataclasses import dataclass, field

from guest.traits import Traits

TOOLS = "/.roost"


@dataclass
class Workspace:
    runtime: str = ""
    """Only for `ping` to report. Whatever differs between runtimes is decided by `traits`."""
    traits: Traits = field(default_factory=Traits)
    id: str = ""
    user: str = "root"
    workdir: str = ""
    memory_mib: int = 0
    remembers_from_run: int | None = None
    """The workspace's `run` when this agent booted or was restored. It may not know of work that was asked before."""
    tty_fd: int | None = None
    """Where /dev/tty is only a link, the descriptor that it leads to."""
    env: dict[str, str] = field(default_factory=dict)
    """From the last `setup`. Hooks may add to it."""


current = Workspace()
