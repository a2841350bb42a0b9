"""Writing the undo snapshot with which a restore begins. Any of it may run again after a crash at any point."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy

from django.conf import settings

from machines import store
from machines.errors import MachineError
from machines.runtimes.base import Spec, Status
from workspaces.agent.guests import agent_of
from workspaces.models import Attachment, Snapshot, Volume, Workspace
from workspaces.models.workspaces import HARDWARE
from workspaces.snapshots import records, taking, undo
from workspaces.worker import replication, snapshot_files
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of, status_of
from workspaces.worker.reports import reporting

log = logging.getLogger(__name__)

_OF_THE_DISK = (*records.IMAGE, *HARDWARE)
"""The settings that a restore replaces."""


def keep_volume(volume: Volume) -> None:
    """Copy a volume that is about to be restored, unless it has lost its file. Call it under the volume's lease."""
    if (snapshot := undo.untaken(volume)) and settings.LAYOUT.volume(str(volume.id)).exists():
        with _writing(snapshot, volume):
            snapshot_files.copy_volumes(snapshot)


def keep_workspace(workspace: Workspace, before: list[Attachment], after: list[Attachment]) -> None:
    """Copy a workspace that is about to be restored, with the volumes that it is to have.

    The guest is put away first and does not run again, so that it writes nothing that the copy would lack.
    """
    if not (snapshot := undo.untaken(workspace)):
        return
    with _writing(snapshot, workspace):
        folder = snapshot_files.folder_of(snapshot)
        if settings.LAYOUT.machine(str(workspace.id)).exists():
            spec = spec_of(_put_back(copy(workspace), snapshot), before)
            _put_away(workspace, spec)
            snapshot.memory = runtime_of(workspace).copy(spec, folder)
            snapshot.reason = (
                "" if snapshot.memory else "Disk only: the workspace had no processes that could be saved."
            )
        else:  # its volumes may still hold work, and a snapshot needs a root disk to come back with
            with store.building(folder) as draft:
                draft.mkdir()
                store.clone(settings.LAYOUT.snapshot(str(workspace.source_id)) / "root.img", draft / "root.img")
            snapshot.settings |= {name: getattr(workspace, name) for name in _OF_THE_DISK}
            snapshot.memory, snapshot.reason = (
                False,
                "Disk only: the workspace had no root disk, so it has the new one.",
            )
        snapshot.disks = taking.disks_of(after)
        snapshot_files.copy_volumes(snapshot)


def call_off(workspace: Workspace, cause: Exception) -> None:
    """Fail a restore that has replaced nothing yet. The workspace's next start is from its own disks."""
    with reporting(workspace) as change:
        if snapshot := undo.untaken(change.workspace):
            _put_back(change.workspace, snapshot).source = None
            undo.call_off(change.workspace)
            change.fail(f"It was not restored, and its files are as they were. {cause}")


def _put_back(workspace: Workspace, snapshot: Snapshot) -> Workspace:
    for name in _OF_THE_DISK:
        setattr(workspace, name, snapshot.settings[name])
    return workspace


def _put_away(workspace: Workspace, spec: Spec) -> None:
    if status_of(workspace) != Status.RUNNING:
        return
    with suppress(MachineError):  # a guest that no longer answers is a common reason to restore
        agent_of(workspace).call_retrying("quiesce", None, lambda: status_of(workspace) == Status.RUNNING)
    try:
        runtime_of(workspace).suspend(spec)
    except MachineError as error:
        log.warning("Keeping %s without its memory: %s", workspace.id, error)
        runtime_of(workspace).stop(spec)


@contextmanager
def _writing(snapshot: Snapshot, row: Workspace | Volume) -> Iterator[None]:
    """Record the snapshot as ready once the block has written its files, or raise: then the restore must not go on."""
    with leased(snapshot.id, wait=True):
        try:
            snapshot_files.remove(snapshot)  # what an earlier attempt has left
            yield
            store.sync(snapshot_files.folder_of(snapshot).parent)
        except (MachineError, OSError) as error:
            raise MachineError(f"What the restore would replace could not be kept: {error}") from None
        found = {name: getattr(snapshot, name) for name in ("memory", "reason", "settings", "disks")}
        found |= {"host": row.host, "size_bytes": snapshot_files.size_bytes(snapshot), "expires_at": undo.expiry()}
        with records.locked(snapshot):
            if snapshot.state != Snapshot.State.CREATING:
                raise MachineError("The snapshot that would undo the restore was deleted while it was being taken.")
            for name, value in found.items():
                setattr(snapshot, name, value)
            snapshot.state = Snapshot.State.READY
            replication.record(snapshot.archive_key)
    undo.prune(row)
