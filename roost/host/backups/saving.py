"""Making a backup while workspaces run: the database first, and then each disk, from wherever it is."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from machines import archive, store
from machines.archive import chunks, objects
from machines.artifacts import images
from machines.errors import MachineError
from machines.images import collection
from roost.host import environment
from roost.host.backups import database, guest_tools, locks
from roost.host.backups.catalogue import DATABASE, KEYS, Catalogue
from roost.host.backups.repository import Repository, Writer
from roost.host.errors import HostError
from workspaces.lifecycle.states import GONE
from workspaces.models import Attachment, Copy, Host, Snapshot, Volume, Workspace
from workspaces.models.workspaces import PRESENT
from workspaces.worker import backup_copies, backup_transfers, transfers
from workspaces.worker.backup_copies import CHUNK_BYTES, IN_ARCHIVE, Copied

_ATTEMPTS = 3  # a disk may be on its way between hosts, or to or from the archive
_HAS_FILES = Q(due=False) & ~Q(state__in=[Snapshot.State.DELETED, Snapshot.State.FAILED])


def make(repository: Repository, say: Callable[[str], None], *, scheduled: bool) -> "Backup":
    """Add a backup to a place. An installation's backups take turns."""
    with backup_copies.staging("backup-database") as folder, locks.shared(repository.place) as lock:
        backup = Backup(repository, say, scheduled)
        backup.copy_all(folder)
        lock.require_held()
        backup.id = repository.add(backup.catalogue)
    return backup


class Backup:
    def __init__(self, repository: Repository, say: Callable[[str], None], scheduled: bool) -> None:
        here = Host.objects.filter(name=settings.ROOST_HOST_NAME).first()
        if here is None:
            raise HostError(f"No host is named {settings.ROOST_HOST_NAME}. Set ROOST_HOST_NAME as for `roost up`.")
        self.id = ""
        self.catalogue = Catalogue(host=here.name, installation=str(here.id), taken_at=timezone.now())
        self.catalogue.scheduled = scheduled
        self.writer = Writer(repository, self.catalogue)
        self._here = here
        self._repository = repository
        self._say = say
        self._earlier = [each for each in repository.readable().values() if each.installation == str(here.id)]
        self._unanswered: set[Host] = set()

    def copy_all(self, folder: Path) -> None:
        earlier = [*Workspace.objects.filter(PRESENT).values_list("pk", flat=True)]
        earlier += Volume.objects.filter(PRESENT).values_list("pk", flat=True)
        self._say("Saving the database")
        _gather_keys(folder / "keys")
        database.dump(os.environ["DATABASE_URL"], folder / "database")
        for key, path in ((KEYS, folder / "keys"), (DATABASE, folder / "database")):
            self.writer.add(key, chunks.split(path, CHUNK_BYTES, self._keep))
            store.remove(path)
        in_dump = Q(pk__in=earlier) | Q(created_at__gte=self.catalogue.taken_at) | PRESENT  # at most
        for row in (*Workspace.objects.filter(in_dump), *Volume.objects.filter(in_dump)):
            self._save(row.archive_key, self._copy_disk)
        for key in _folder_keys():
            self._save(key, self._copy_folder)
        for key, tar in guest_tools.packed(settings.LAYOUT, folder):
            self.writer.add(key, chunks.split(tar, CHUNK_BYTES, self._keep))

    def _save(self, key: str, copy: Callable[[str], None]) -> None:
        """Copy one thing. If that fails, keep its copy from an earlier backup, so that no retention drops the last."""
        if key in self.catalogue.objects:
            return
        self._say(f"Saving {key}")
        for _ in range(_ATTEMPTS):
            try:
                copy(key)
                return
            except MachineError as error:
                cause = error
        kept = (manifest := self._earlier_manifest(key)) is not None and self.writer.add(key, manifest)
        outcome = "Its copy from an earlier backup is kept." if kept else "It is not in this backup."
        self._say(f"Warning: could not copy {key}. {cause} {outcome}")
        if not _is_given_up(key):
            self.catalogue.missed.append(key)

    def _copy_disk(self, key: str) -> None:
        row = _row(key)
        if row.state in GONE:
            self.catalogue.deleted.append(key)
        elif row.in_transit if isinstance(row, Volume) else row.state in IN_ARCHIVE:
            if row.in_archive:
                self._copy_archived(key)
        else:
            self._copy_from(row.host, key)

    def _copy_folder(self, key: str) -> None:
        if (settings.LAYOUT.store / key).exists():
            self._copy_from(self._here, key)
        elif Copy.objects.filter(path=key, in_archive=True).exists() and archive.exists(transfers.bucket(), key):
            self._copy_archived(key)
        elif holders := _holders(key):
            self._copy_from(max(holders, key=lambda host: (not host.revoked_at, host.last_seen_at)), key)

    def _copy_archived(self, key: str) -> None:
        """Take an archive object over as it is cut, so that it needs no room in the store."""
        manifest = objects.read_manifest(transfers.bucket(), key)
        lacking = [digest for digest in chunks.digests(manifest) if not self.writer.has(digest)]
        chunks.each(lambda digest: self._keep(digest, objects.read_chunk(transfers.bucket(), key, digest)), lacking)
        self.writer.add(key, manifest)

    def _copy_from(self, host: Host, key: str) -> None:
        copied = backup_copies.copy(key, self._keep) if host == self._here else self._fetch(host, key)
        for warning in copied.warnings:
            self._say(f"Warning: {warning}")
        for each, manifest in copied.manifests.items():
            if not self.writer.add(each, manifest):
                raise MachineError(f"Its host, {host}, did not send all of it.")

    def _fetch(self, host: Host, key: str) -> Copied:
        if host in self._unanswered:
            raise MachineError(f"Its host, {host}, does not answer.")
        known: set[str] = set()
        for each in (key, *_volume_keys(key)):
            if manifest := self._earlier_manifest(each):
                known.update(filter(self.writer.has, chunks.digests(manifest)))
        try:
            return backup_transfers.fetch(host, key, known, self._keep)
        except backup_transfers.Unanswered:
            self._unanswered.add(host)
            raise

    def _earlier_manifest(self, key: str) -> chunks.Manifest | None:
        for listed in reversed(self._earlier):
            if key in listed.objects:
                with suppress(HostError):
                    return self._repository.manifest(listed, key)
        return None

    def _keep(self, digest: str, data: bytes) -> None:
        if not self.writer.has(digest):
            self._repository.place.require_room(settings.LAYOUT)
            self.writer.keep(digest, data)


def _gather_keys(folder: Path) -> None:
    folder.mkdir()
    for file in (*settings.LAYOUT.secrets.glob("[!.]*"), environment.client_file(settings.LAYOUT)):
        if file.is_file():
            (folder / file.name).write_bytes(file.read_bytes())
    (folder / "secret_key").write_text(settings.SECRET_KEY)  # also when the operator chose it


def _row(key: str) -> Workspace | Volume:
    kind, _, name = key.partition("/")
    return Workspace.objects.get(pk=name) if kind == "workspaces" else Volume.objects.get(pk=name)


def _volume_keys(key: str) -> list[str]:
    """List the volumes that are copied along with a workspace."""
    kind, _, name = key.partition("/")
    if kind != "workspaces":
        return []
    return [f"volumes/{each.volume_id}" for each in Attachment.objects.filter(workspace__id=name, read_only=False)]


def _folder_keys() -> list[str]:
    """List every host's images and snapshots, less those that can be built again."""
    layout, rebuilt = settings.LAYOUT, set(map(images.key_of, images.PACKAGES))
    here = (*layout.image("").glob("[!.]*"), *layout.snapshot("").glob("[!.]*"))
    keys = {str(folder.relative_to(layout.store)) for folder in here}
    keys.update(Copy.objects.values_list("path", flat=True))
    keys.update(snapshot.archive_key for snapshot in Snapshot.objects.filter(_HAS_FILES).only("id"))
    names = {key: key.partition("/")[2] for key in sorted(keys)}
    return [key for key, name in names.items() if name not in rebuilt and not name.startswith(collection.CACHES)]


def _holders(key: str) -> list[Host]:
    """List the hosts that have a disk, an image or a snapshot."""
    kind, _, name = key.partition("/")
    if kind in ("workspaces", "volumes"):
        return [_row(key).host]
    taken = Snapshot.objects.filter(_HAS_FILES, pk=name) if kind == "snapshots" else Snapshot.objects.none()
    hosts = Host.objects.filter(Q(copies__path=key) | Q(pk__in=taken.values("host")))
    return list(hosts.exclude(name=settings.ROOST_HOST_NAME))


def _is_given_up(key: str) -> bool:
    """Tell whether only revoked hosts have it. No backup can be expected to reach those."""
    return bool(holders := _holders(key)) and all(host.revoked_at for host in holders)
