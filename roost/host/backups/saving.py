"""Making a backup while workspaces run: the database first, and then a reflink of each disk."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from machines import archive, store
from machines.archive import Bucket
from machines.artifacts import cache, images
from machines.errors import MachineError
from machines.images import collection
from machines.runtimes.base import Status
from roost.host import environment
from roost.host.backups import database
from roost.host.backups.catalogue import DATABASE, KEYS, Catalogue
from workspaces.lifecycle.states import GONE, State
from workspaces.models import Copy, Volume, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.worker import transfers
from workspaces.worker.lease import leased
from workspaces.worker.machine import runtime_of, spec_of, status_of
from workspaces.worker.mounts import Mounts

IN_ARCHIVE = (State.ARCHIVED, State.UNARCHIVING)


class Backup:
    def __init__(self, bucket: Bucket, say: Callable[[str], None]) -> None:
        self.catalogue = Catalogue(host=settings.ROOST_HOST_NAME, taken_at=timezone.now())
        self.elsewhere = 0
        """How many workspaces and volumes were left out, because another host has their disks."""
        self._bucket = bucket
        self._say = say
        self._layout = settings.LAYOUT
        self._stage = self._layout.store / "backup"

    def make(self) -> None:
        with cache.locked(self._stage):
            store.remove(self._stage)
            self._stage.mkdir()
            try:
                self._copy_all()
            finally:
                store.remove(self._stage)
        self.catalogue.write(self._bucket)

    def _copy_all(self) -> None:
        self._stage_keys()
        earlier = [*Workspace.objects.filter(PRESENT).values_list("pk", flat=True)]
        earlier += Volume.objects.filter(PRESENT).values_list("pk", flat=True)
        database.dump(os.environ["DATABASE_URL"], self._staged(DATABASE))
        self._send()
        in_dump = Q(pk__in=earlier) | Q(created_at__gte=self.catalogue.taken_at) | PRESENT  # at most
        for workspace in list(Workspace.objects.filter(in_dump)):
            self._stage_workspace(workspace)
            self._send()
        for volume in list(Volume.objects.filter(in_dump)):
            with leased(volume.id, wait=True):
                volume.refresh_from_db()
                if volume.state in GONE:
                    self.catalogue.deleted.append(volume.archive_key)
                elif volume.archive_key not in self.catalogue.objects:
                    self.elsewhere += not self._stage_volume(volume)
            self._send()
        rebuilt = set(map(images.key_of, images.PACKAGES))
        for folder in (*self._layout.image("").glob("[!.]*"), *self._layout.snapshot("").glob("[!.]*")):
            if folder.name not in rebuilt and not folder.name.startswith(collection.CACHES):
                self._stage_folder(folder)
                self._send()
        for path in set(Copy.objects.filter(in_archive=True).values_list("path", flat=True)):  # as after a drain
            if path not in self.catalogue.objects and archive.exists(transfers.bucket(), path):
                archive.load(transfers.bucket(), path, self._staged(path))
                self._send()

    def _stage_keys(self) -> None:
        keys = self._staged(KEYS)
        keys.mkdir()
        for file in (*self._layout.secrets.glob("[!.]*"), environment.client_file(self._layout)):
            if file.is_file():
                (keys / file.name).write_bytes(file.read_bytes())
        (keys / "secret_key").write_text(settings.SECRET_KEY)  # also when the operator chose it

    def _stage_workspace(self, workspace: Workspace) -> None:
        """Copy a workspace's root disk and writable volumes to the staging folder.

        Its lease holds off every step, so they are copied within moments of each other.
        """
        with leased(workspace.id, wait=True):
            workspace.refresh_from_db()
            key, disk = workspace.archive_key, self._layout.machine(str(workspace.id)) / "root.img"
            if workspace.state in GONE:
                self.catalogue.deleted.append(key)
                return
            if workspace.state in IN_ARCHIVE:
                if workspace.in_archive:
                    archive.load(transfers.bucket(), key, self._staged(key))
            elif workspace.host.name != settings.ROOST_HOST_NAME:
                self.elsewhere += 1
            elif disk.exists():
                self._flush(workspace)
                self._staged(key).mkdir()
                store.clone(disk, self._staged(key) / disk.name)
            elif workspace.started_at:
                self._say(f"Warning: the disk of workspace {workspace.id} is missing from the store.")
            for attachment in workspace.attachments.filter(read_only=False).select_related("volume"):
                self._stage_volume(attachment.volume)

    def _flush(self, workspace: Workspace) -> None:
        if status_of(workspace) == Status.RUNNING:
            try:
                runtime_of(workspace).flush(spec_of(workspace, Mounts(workspace).all))
            except MachineError as error:
                self._say(f"Warning: workspace {workspace.id} may lack its last unflushed writes. {error}")

    def _stage_volume(self, volume: Volume) -> bool:
        """Copy a volume to the staging folder. Return False if another host has it."""
        key, file = volume.archive_key, self._layout.volume(str(volume.id))
        if volume.in_transit:
            archive.load(transfers.bucket(), key, self._staged(key))
        elif volume.host.name != settings.ROOST_HOST_NAME:
            return False
        elif file.exists():
            store.clone(file, self._staged(key))
        return True

    def _stage_folder(self, folder: Path) -> None:
        """Copy an image or a snapshot to the staging folder. Neither ever changes, but may be deleted at any moment."""
        target = self._staged(str(folder.relative_to(self._layout.store)))
        with suppress(FileNotFoundError), store.building(target) as draft:
            draft.mkdir()
            for file in list(folder.iterdir()):
                if file.is_file() and not file.name.startswith("."):
                    store.clone(file, draft / file.name)

    def _staged(self, key: str) -> Path:
        path = self._stage / key
        path.parent.mkdir(exist_ok=True)
        return path

    def _send(self) -> None:
        for path in sorted(self._stage.glob("*/[!.]*")):
            key = str(path.relative_to(self._stage))
            if path.is_file() or any(path.iterdir()):
                self._say(f"Saving {key}")
                self.catalogue.save(self._bucket, key, path)
            store.remove(path)
