"""Snapshot rows: finding them, and changing them together with their quota and their meter."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from accounts.callers import Caller
from accounts.scopes import Scope
from billing import quota
from common import notices
from common.celery import wake
from common.errors import Conflict, Invalid
from machines.disks import GIB
from workspaces import access
from workspaces.lifecycle.states import GONE
from workspaces.models import Snapshot, Volume, Workspace
from workspaces.models.owned import Owned
from workspaces.models.workspaces import HARDWARE, PRESENT

ADVANCE = "workspaces.tasks.advance_snapshot"

IMAGE = ("image", "image_key", "image_config")
SETTINGS = ("runtime", *IMAGE, *HARDWARE, "env", "network", "services", "idle_timeout_s")


def visible(caller: Caller) -> QuerySet[Snapshot]:
    caller.require("read", caller.workspace_id)
    rows = Snapshot.objects.filter(PRESENT, team=caller.team).select_related("host")
    return rows.filter(workspace=caller.workspace_id) if caller.workspace_id else rows


def find(caller: Caller, reference: UUID | str, scope: Scope = "read", *, near: Owned | None = None) -> Snapshot:
    """Find a snapshot by id or name. Names are unique among one source's snapshots, so those of `near` come first."""
    caller.require(scope, caller.workspace_id if scope == "read" else None)
    rows = visible(caller)
    found = access.named(rows, "snapshot", reference)
    namesakes = rows.filter(name__iexact=found.name) if found.name.lower() == str(reference).lower() else rows.none()
    if near and (own := namesakes.filter(**{near.kind: near}).first()):
        return own
    if (count := namesakes.count()) > 1:
        raise Conflict(f"{count} snapshots are named {found.name!r}. Give the id of one.", code="ambiguous_name")
    return found


def usable(caller: Caller, reference: UUID | str, kind: str, *, near: Owned | None = None) -> Snapshot:
    """Find a ready snapshot to make a `kind` from.

    Call it under the team's lock, which keeps the snapshot from being deleted meanwhile.
    """
    snapshot = find(caller, reference, "write", near=near)
    if snapshot.source.kind != kind:
        raise Invalid(f"snapshot: {snapshot} is of a {snapshot.source.kind}, not of a {kind}.", code="wrong_snapshot")
    if snapshot.state != Snapshot.State.READY:
        message = f"The snapshot {snapshot} is {snapshot.state}. {snapshot.reason}".strip()
        raise Conflict(message, code="snapshot_not_ready")
    return snapshot


@contextmanager
def locked(snapshot: Snapshot) -> Iterator[None]:
    """Bring `snapshot` up to date under its team's lock, and save it at the end."""
    with transaction.atomic():
        quota.lock(snapshot.team_id)
        snapshot.refresh_from_db()
        yield
        save(snapshot)


def save(snapshot: Snapshot) -> None:
    if snapshot.state in (Snapshot.State.CREATING, Snapshot.State.READY):
        quota.reserve(snapshot.subject, quota.Claim(snapshots=int(not snapshot.undo)))
    else:
        quota.release(snapshot.id)
    snapshot.meter_storage(-(-snapshot.size_bytes // GIB) * (snapshot.state == Snapshot.State.READY))
    if snapshot.state == Snapshot.State.DELETED:
        snapshot.settings = {}  # its variables may hold credentials
    snapshot.save()
    notices.publish(snapshot.topic)


def discard(snapshot: Snapshot) -> None:
    with locked(snapshot):
        if snapshot.state not in GONE:
            snapshot.state = Snapshot.State.DELETING
            if snapshot.undo:
                sources = Workspace.objects if snapshot.workspace_id else Volume.objects
                sources.filter(pk=snapshot.source.pk, undo_snapshot=snapshot).update(undo_snapshot=None)
            wake(ADVANCE, snapshot.id, host=snapshot.host.name)
