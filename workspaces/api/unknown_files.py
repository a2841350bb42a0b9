"""Files in the hosts' stores that the database cannot account for. Every route needs the scope `admin`."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from accounts.callers import ApiRequest
from billing.api.admin import every
from common.api import Page, Paging, page
from common.lookup import found
from workspaces.hosts import unknown_files
from workspaces.models import UnknownFile

router = Router(tags=["admin"])


class UnknownFileOut(Schema):
    id: UUID
    host_id: UUID
    kind: Literal["disk", "volume", "snapshot", "image"]
    name: str = Field(description="The id or the key that it is stored under")
    path: str = Field(description="On its host")
    reason: str = Field(description="What the database says of it")
    size_bytes: int
    modified_at: datetime = Field(description="When it was last written")
    created_at: datetime = Field(description="When it was found")
    deleting: bool


@router.get("/admin/unknown-files", response=Page[UnknownFileOut])
def list_unknown_files(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List the disks, volumes, snapshots and images that the database cannot account for. No timer deletes them."""
    return page(every(request, UnknownFile), paging)


@router.delete("/admin/unknown-files/{file_id}", response={202: UnknownFileOut})
def delete_unknown_file(request: ApiRequest, file_id: UUID) -> Status[UnknownFile]:
    """Have an unknown file deleted for good. It leaves the list once its host has done so."""
    file = found(every(request, UnknownFile), "unknown file", pk=file_id)
    return Status(202, unknown_files.delete(request.auth, file))
