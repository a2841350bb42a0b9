"""Copying this host's disks for a backup, while workspaces run: a flush, a reflink, and then the reflink's chunks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel

from machines import store
from machines.archive import chunks
from machines.artifacts import cache
from machines.errors import MachineError, PlatformFault
from machines.runtimes.base import Status
from workspaces.lifecycle.states import GONE, State
from workspaces.models import Volume, Workspace
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of, status_of
from workspaces.worker.mounts import Mounts

CHUNK_BYTES = 2**20
"""The least that a changed block adds to a backup, before compression."""
IN_ARCHIVE = (State.ARCHIVED, State.UNARCHIVING)


class Copied(BaseModel):
    manifests: dict[str, chunks.Manifest] = {}
    """By key. A workspace brings along the volumes that it may write to."""
    warnings: list[str] = []


def copy(key: str, keep: chunks.Keep) -> Copied:
    """Hand `keep` the chunks of a workspace, volume, image or snapshot. Raise MachineError if it is not here."""
    kind, _, name = key.partition("/")
    try:
        with staging("backup") as folder:
            stage = _Stage(folder)
            if kind == "workspaces":
                stage.add_workspace(UUID(name))
            elif kind == "volumes":
                stage.add_volume(UUID(name))
            else:
                stage.add_folder(key)
            made = {str(path.relative_to(folder)): chunks.split(path, CHUNK_BYTES, keep) for path in stage.paths()}
            return Copied(manifests=made, warnings=stage.warnings)
    except OSError as error:
        raise MachineError(f"It could not be read: {error}.") from error


@contextmanager
def staging(name: str) -> Iterator[Path]:
    """Yield an empty folder in the store, to one user at a time. The next user clears what a crash has left."""
    folder = settings.LAYOUT.store / name
    with cache.locked(folder):
        store.remove(folder)
        folder.mkdir()
        try:
            yield folder
        finally:
            store.remove(folder)


class _Stage:
    """A folder of reflinks, each under its key."""

    def __init__(self, folder: Path) -> None:
        self.warnings: list[str] = []
        self._folder = folder

    def paths(self) -> list[Path]:
        return [path for path in sorted(self._folder.glob("*/[!.]*")) if path.is_file() or any(path.iterdir())]

    def add_workspace(self, workspace_id: UUID) -> None:
        """Add a root disk and its writable volumes. The lease holds off every step, so they are of one moment."""
        with leased(workspace_id, wait=True):
            workspace = Workspace.objects.select_related("host").get(pk=workspace_id)
            if workspace.state in (*GONE, *IN_ARCHIVE) or workspace.host.name != settings.ROOST_HOST_NAME:
                raise MachineError("It has left its host.")
            disk = settings.LAYOUT.machine(str(workspace_id)) / "root.img"
            if disk.exists():
                self._flush(workspace)
                (target := self._path(workspace.archive_key)).mkdir()
                store.clone(disk, target / disk.name)
            elif workspace.started_at and not workspace.source_id:
                raise MachineError("Its disk is missing from the store.")
            for attachment in workspace.attachments.filter(read_only=False).select_related("volume__host"):
                with suppress(MachineError):  # then the volume has a turn of its own
                    self._clone_volume(attachment.volume)

    def add_volume(self, volume_id: UUID) -> None:
        with leased(volume_id, wait=True):
            self._clone_volume(Volume.objects.select_related("host").get(pk=volume_id))

    def add_folder(self, key: str) -> None:
        """Add an image or a snapshot. Neither ever changes, but either may be deleted at any moment."""
        source = settings.LAYOUT.store / key
        with suppress(FileNotFoundError), store.building(self._path(key)) as draft:
            draft.mkdir()
            for file in list(source.iterdir()):
                if file.is_file() and not file.name.startswith("."):
                    store.clone(file, draft / file.name)

    def _clone_volume(self, volume: Volume) -> None:
        if volume.state in GONE or volume.in_transit or volume.host.name != settings.ROOST_HOST_NAME:
            raise MachineError("It has left its host.")
        file = settings.LAYOUT.volume(str(volume.id))
        if file.exists():
            store.clone(file, self._path(volume.archive_key))
        elif volume.actual_gib:
            raise MachineError("Its disk is missing from the store.")

    def _flush(self, workspace: Workspace) -> None:
        if status_of(workspace) == Status.RUNNING:
            try:
                runtime_of(workspace).flush(spec_of(workspace, Mounts(workspace).all))
            except (MachineError, PlatformFault) as error:
                self.warnings.append(f"{workspace.archive_key} may lack its last unflushed writes. {error}")

    def _path(self, key: str) -> Path:
        path = self._folder / key
        path.parent.mkdir(exist_ok=True)
        return path
