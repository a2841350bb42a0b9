"""A Daytona snapshot is one of three things in Roost: an image, the build of one, or a workspace's snapshot."""

from contextlib import suppress

from accounts.callers import Caller
from common.errors import NotFound
from gateways.conventions import Json
from workspaces import access
from workspaces.images import builds, catalog
from workspaces.models import Image, ImageBuild, Snapshot
from workspaces.snapshots import records

Source = Image | ImageBuild | Snapshot

DEFAULT_SIZES = {"cpu": 1, "memory_mib": 1024, "disk_gib": 10}
_STATES = {"queued": "pending", "running": "building", "creating": "snapshotting", "ready": "active"}


def find(caller: Caller, reference: str) -> Source:
    """Find the image, snapshot or build with this id or name."""
    with suppress(NotFound):
        return catalog.get(caller, reference)
    with suppress(NotFound):
        if (snapshot := records.find(caller, reference)).workspace_id:
            return snapshot
    build = access.named(builds.visible(caller).order_by("-created_at"), "snapshot", reference)
    return catalog.get(caller, build.name) if build.state == ImageBuild.State.READY else build


def everything(caller: Caller) -> list[Source]:
    """List all that Daytona calls a snapshot, newest first."""
    sources: list[Source] = [
        *catalog.visible(caller),
        *builds.visible(caller).filter(state__in=ImageBuild.PENDING),
        *records.visible(caller).filter(expires_at=None).exclude(workspace=None),
    ]
    return sorted(sources, key=lambda source: source.created_at, reverse=True)


def _sizes(source: Source) -> dict[str, int]:
    if isinstance(source, Snapshot):
        return {name: source.settings[name] for name in DEFAULT_SIZES}
    return source.sizes


def start_from(caller: Caller, reference: str) -> Json:
    """Return the fields that make a new workspace start from this snapshot."""
    source = find(caller, reference)
    return {"snapshot": str(source.id)} if isinstance(source, Snapshot) else {"image": source.name, **_sizes(source)}


def shown(source: Source) -> Json:
    sizes = DEFAULT_SIZES | _sizes(source)
    state = _STATES.get(getattr(source, "state", "ready"), "error")
    return {
        "id": source.id,
        "organizationId": source.team_id,
        "general": source.team_id is None,
        "name": source.name,
        "imageName": source.settings["image"] if isinstance(source, Snapshot) else source.source or source.name,
        "state": state,
        "size": getattr(source, "size_bytes", 0) / 2**30,
        "entrypoint": None,
        "cpu": sizes["cpu"],
        "gpu": 0,
        "mem": -(-sizes["memory_mib"] // 1024),
        "disk": sizes["disk_gib"],
        "errorReason": getattr(source, "reason", None) if state == "error" else None,
        "createdAt": source.created_at,
        "updatedAt": source.created_at,
        "lastUsedAt": None,
        "sourceSandboxId": getattr(source, "workspace_id", None),
    }
