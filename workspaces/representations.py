"""How workspaces, volumes and events look in replies."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import prefetch_related_objects
from pydantic import BaseModel, ConfigDict, Field

from machines.runtimes.table import RUNTIME_OF, in_words
from workspaces import access
from workspaces.lifecycle.states import Memory, State
from workspaces.models import Attachment, Event, Volume, Workspace
from workspaces.schemas import Schedule


class Out(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def of(cls, row: Any, **fields: Any) -> Any:
        return cls(**{name: getattr(row, name) for name in cls.model_fields if hasattr(row, name)} | fields)


class AttachmentOut(Out):
    volume: UUID
    workspace: UUID
    path: str
    read_only: bool
    deletes_volume: bool = Field(description="The volume is a copy, and is deleted with the workspace unless detached")
    state: str


class WorkspaceOut(Out):
    id: UUID
    name: str
    state: State
    reason: str = Field(description="Why it is in this state, where that is not plain")
    held: bool = Field(description="It is `running`, but kept still while its host is short of disk or memory")
    memory: Memory | None = Field(description="Where a suspended workspace's memory is")
    memory_lost: str = Field(description="Why its last start could not bring its processes back")
    runtime: str
    isolation: str = Field(description=in_words((f"`{isolation}`" for isolation in RUNTIME_OF), "or"))
    host: str
    image: str
    parent_id: UUID | None = Field(description="The workspace that it is a fork of")
    cpu: int
    memory_mib: int
    disk_gib: int
    max_processes: int
    disk_io_mibps: int
    read_only_root: bool
    scratch_mib: int
    env_names: list[str] = Field(description="Values are not shown, since they often hold credentials")
    labels: dict[str, str]
    network: dict[str, Any]
    volumes: list[AttachmentOut]
    idle_timeout_s: int
    on_idle: str
    archive_after_s: int | None
    awake_because: list[str] | None = Field(None, description="What holds off the idle timer; only in a GET of one")
    expires_at: datetime | None
    on_expiry: str
    wake_lifetime_s: int | None
    delete_after_stop_s: int | None
    delete_after_suspend_s: int | None
    auto_delete_at: datetime | None = Field(description="When a timer will delete it, if nothing changes")
    delete_at: datetime | None = Field(description="Set while a deletion can still be undone")
    undo_snapshot_id: UUID | None = Field(description="Restore this snapshot to undo the last restore")
    setting_up: bool
    created_at: datetime
    started_at: datetime | None


class VolumeOut(Out):
    id: UUID
    name: str
    state: str
    reason: str
    size_gib: int
    host: str
    family: str | None = Field(description="`block` for microVMs, `host` for the others; null until first attached")
    labels: dict[str, str]
    attachments: list[AttachmentOut]
    snapshot_schedule: Schedule | None
    next_snapshot_at: datetime | None
    schedule_error: str
    undo_snapshot_id: UUID | None = Field(description="Restore this snapshot to undo the last restore")
    created_at: datetime


class EventOut(Out):
    id: int
    workspace_id: UUID
    workspace_name: str
    kind: str
    state: State
    memory: Memory | None
    message: str
    actor: str
    created_at: datetime


class LeaseOut(Out):
    id: UUID
    reason: str
    expires_at: datetime


def workspaces(rows: list[Workspace]) -> list[WorkspaceOut]:
    prefetch_related_objects(rows, "attachments")
    return [_workspace(row, row.attachments.all()) for row in rows]


def workspace(row: Workspace) -> WorkspaceOut:
    return _workspace(row, access.attachments_of.all(row.id))


def volumes(rows: list[Volume]) -> list[VolumeOut]:
    prefetch_related_objects(rows, "attachments", "host")
    return [
        VolumeOut.of(
            row,
            host=row.host.name,
            family=row.family or None,
            attachments=[_attachment(each) for each in row.attachments.all()],
        )
        for row in rows
    ]


def volume(row: Volume) -> VolumeOut:
    return volumes([row])[0]


def event(row: Event) -> EventOut:
    return EventOut.of(row, workspace_name=row.workspace.name, memory=row.memory or None)


def _workspace(row: Workspace, attachments: Iterable[Attachment]) -> WorkspaceOut:
    volumes = [_attachment(each) for each in attachments]
    return WorkspaceOut.of(
        row,
        host=row.host.name,
        memory=row.memory or None,
        env_names=sorted(row.env),
        volumes=volumes,
        on_expiry=row.expiry_action,
        held=bool(row.hold),
        reason=row.hold_reason or row.reason,
    )


def _attachment(row: Attachment) -> AttachmentOut:
    return AttachmentOut(**vars(row), volume=row.volume_id, workspace=row.workspace_id)
