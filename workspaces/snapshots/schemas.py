"""What a caller may ask for, and what a snapshot looks like in a reply."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from common.api import Input
from workspaces.models import Snapshot
from workspaces.representations import Out
from workspaces.schemas import Env, IdleTimeout, Labels, Lifetime, Name, OnExpiry, OnIdle, Reference, Timers

MAX_CHILDREN = 64


class SnapshotIn(Input):
    name: Name | None = None
    memory: bool = Field(True, description="False makes a workspace's snapshot disk-only")
    labels: Labels = Field({}, description="Added to those of the workspace or volume")


class VolumeRestoreIn(Input):
    snapshot: Reference


class RestoreIn(VolumeRestoreIn):
    volumes: Literal["restore", "keep"] = Field(
        "restore", description="Whether attached volumes go back too. If kept, saved processes cannot come back"
    )


class ForkIn(Timers):
    """What is left out is as the parent has it, except for `wake_lifetime_s` and the `delete_after_` timers."""

    count: int = Field(1, ge=1, le=MAX_CHILDREN)
    name: Name | None = Field(None, description="Several children get -1, -2 and so on after it")
    labels: Labels = Field({}, description="Added to the parent's")
    env: Env = Field({}, description="Added to the parent's, for new commands")
    idle_timeout_s: IdleTimeout | None = None
    on_idle: OnIdle | None = None
    lifetime_s: Lifetime | None = None
    on_expiry: OnExpiry | None = None


class DiskOut(Out):
    id: UUID
    name: str
    size_gib: int
    path: str | None = None
    read_only: bool = False


class SnapshotOut(Out):
    id: UUID
    name: str
    # Not the enum: OpenAPI names components by class, and a workspace has a State too.
    state: Literal["creating", "ready", "deleting", "deleted", "failed"]
    reason: str = Field(description="Why it failed, or why it has no memory")
    workspace: UUID | None
    volume: UUID | None
    memory: bool = Field(description="Whether it has processes too. If not, it is disk-only")
    scheduled: bool
    undo: bool = Field(description="Roost took it just before a restore. Restoring it undoes that")
    expires_at: datetime | None = Field(description="When an undo snapshot is deleted")
    runtime: str | None = None
    image: str | None = None
    cpu: int | None = None
    memory_mib: int | None = None
    disk_gib: int | None = None
    volumes: list[DiskOut]
    size_bytes: int = Field(description="What it is billed for")
    labels: dict[str, str]
    created_at: datetime

    @classmethod
    def showing(cls, row: Snapshot) -> "SnapshotOut":
        own = {
            name: getattr(row, name) for name in cls.model_fields.keys() - {"workspace", "volume"} & vars(row).keys()
        }
        return cls(
            **row.settings | own, undo=row.undo, workspace=row.workspace_id, volume=row.volume_id, volumes=row.disks
        )
