"""What a caller may ask for, with its limits. REST, pages and gateways all build these."""

import posixpath
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from common.api import Input
from machines import runtimes
from workspaces.agent.setup.schemas import SetupIn
from workspaces.network import NetworkIn

MAX_VOLUMES = 16
MAX_ENV_BYTES = 256 * 1024
_YEAR_S = 366 * 86400
_RESERVED = ("/.roost", "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys")


def _name(name: str) -> str:
    if not name.isprintable() or "/" in name or not name.strip("."):
        raise ValueError("a name has printable characters, no slash, and more than dots")
    try:
        UUID(name)
    except ValueError:
        return name
    raise ValueError("a name cannot look like an id")


def _env(env: dict[str, str]) -> dict[str, str]:
    if sum(len(name) + len(value.encode()) for name, value in env.items()) > MAX_ENV_BYTES:
        raise ValueError(f"the variables may hold at most {MAX_ENV_BYTES} bytes in all")
    return env


def _mount_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("give an absolute path, such as /data")
    path = posixpath.normpath("/" + path.lstrip("/"))
    if path in ("/", "/tmp", "/usr") or any(f"{path}/".startswith(f"{folder}/") for folder in _RESERVED):
        raise ValueError(f"a volume cannot be mounted at {path}, which the system needs")
    return path


any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=63), AfterValidator(_name)]
Reference = Annotated[str, Field(min_length=1, max_length=200)]
RuntimeName = Annotated[Literal[runtimes.NAMES], any_case]  # type: ignore[valid-type]
Cpu = Annotated[int, Field(ge=1, le=256)]
MemoryMib = Annotated[int, Field(ge=128, le=2**20)]
DiskGib = Annotated[int, Field(ge=1, le=4096)]
IdleTimeout = Annotated[int, Field(ge=0, le=_YEAR_S, description="Idle time until `on_idle`; 0 is never")]
OnIdle = Literal["suspend", "stop"]
ArchiveAfter = Annotated[
    int, Field(ge=0, le=10 * _YEAR_S, description="Archive when asleep for this long; 0 is never, null the default")
]
Lifetime = Annotated[int, Field(ge=1, le=_YEAR_S, description="From now until `on_expiry` is carried out")]
OnExpiry = Literal["suspend", "stop", "delete"]
Env = Annotated[
    dict[Annotated[str, Field(pattern="^[^=]+$", max_length=256)], Annotated[str, Field(max_length=100_000)]],
    Field(max_length=500, fail_fast=True),
    AfterValidator(_env),
]
Labels = Annotated[
    dict[Annotated[str, Field(pattern="^[^=]+$", max_length=128)], Annotated[str, Field(max_length=1024)]],
    Field(max_length=64, fail_fast=True),
]


class MountIn(Input):
    path: Annotated[str, Field(max_length=255), AfterValidator(_mount_path)] = "/data"
    read_only: bool = False


class VolumeMountIn(MountIn):
    volume: Reference


class Timers(Input):
    """The timers that are off unless they are set. In a change, null turns one off."""

    delete_after_stop_s: int | None = Field(
        None, ge=0, le=_YEAR_S, description="Delete it this long after a stop that you or your timers asked for"
    )
    delete_after_suspend_s: int | None = Field(None, ge=0, le=_YEAR_S, description="The same, after a suspend")
    wake_lifetime_s: int | None = Field(
        None,
        ge=1,
        le=_YEAR_S,
        description="With this, a suspend or stop lifts the lifetime, and a wake gives this one, ending in a suspend",
    )


class WorkspaceIn(Timers):
    name: Name | None = None
    image: Reference = "base"
    snapshot: Reference | None = Field(None, description="Start from this, with its settings for whatever is left out")
    runtime: RuntimeName | None = Field(None, description="By default the strongest isolation that runs at full speed")
    cpu: Cpu = 1
    memory_mib: MemoryMib = 1024
    disk_gib: DiskGib | None = Field(None, description="By default 10, or more if the image needs it")
    max_processes: int = Field(1024, ge=32, le=32768)
    disk_io_mibps: int = Field(500, ge=1, le=10_000)
    read_only_root: bool = False
    scratch_mib: int = Field(256, ge=16, le=65536, description="The size of /tmp under a read-only root")
    env: Env = {}
    labels: Labels = {}
    idle_timeout_s: IdleTimeout = 900
    on_idle: OnIdle = "suspend"
    archive_after_s: ArchiveAfter | None = None
    lifetime_s: Lifetime | None = None
    on_expiry: OnExpiry = "stop"
    network: NetworkIn | None = None
    setup: SetupIn | None = Field(None, description="Runs in the background once the workspace does")
    volumes: list[VolumeMountIn] = Field([], max_length=MAX_VOLUMES)


class WorkspacePatch(Timers):
    """What is left out stays. `env` and `labels` are replaced whole; a null `lifetime_s` lifts the lifetime."""

    name: Name | None = None
    cpu: Cpu | None = None
    memory_mib: MemoryMib | None = None
    disk_gib: DiskGib | None = None
    env: Env | None = None
    labels: Labels | None = None
    idle_timeout_s: IdleTimeout | None = None
    on_idle: OnIdle | None = None
    archive_after_s: ArchiveAfter | None = None
    lifetime_s: Lifetime | None = None
    on_expiry: OnExpiry | None = None
    network: NetworkIn | None = None
    restart: bool = Field(True, description="Whether a new size may restart the workspace, which ends its processes")


class Schedule(Input):
    every_s: int = Field(ge=60, le=_YEAR_S)
    keep: int = Field(7, ge=1, le=1000, description="Older scheduled snapshots are deleted")


class VolumeIn(Input):
    name: Name | None = None
    snapshot: Reference | None = Field(None, description="A volume's snapshot to copy, with its size by default")
    snapshot_schedule: Schedule | None = None
    size_gib: DiskGib = 10
    runtime: RuntimeName | None = Field(None, description="Fixes its family now, rather than at its first attachment")
    labels: Labels = {}


class VolumePatch(Input):
    name: Name | None = None
    snapshot_schedule: Schedule | None = Field(None, description="Null ends the schedule, and keeps its snapshots")
    size_gib: DiskGib | None = None
    labels: Labels | None = None
    restart: bool = Field(False, description="Whether growing it may restart the workspace that has it")


class LeaseIn(Input):
    duration_s: int = Field(3600, ge=1, le=7 * 86400)
    reason: str = Field("", max_length=200)
