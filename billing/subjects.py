"""How the rest of Roost describes a thing that takes quota or costs money."""

from dataclasses import dataclass, field, fields
from uuid import UUID


@dataclass(frozen=True)
class Subject:
    kind: str
    """`workspace`, `volume`, `snapshot`, `image` or `upload`."""
    id: UUID
    name: str
    team_id: UUID
    user_id: UUID | None = None
    key_id: UUID | None = None
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    """All that one subject holds at once."""

    running_workspaces: int = 0
    workspaces: int = 0
    vcpu: int = 0
    memory_mib: int = 0
    disk_gib: int = 0
    volumes: int = 0
    volume_gib: int = 0
    snapshots: int = 0
    images: int = 0
    upload_mib: int = 0
    runtime: str = ""


AMOUNTS = tuple(part.name for part in fields(Claim) if part.type is int)
