"""Verifying backups, and removing them."""

from functools import partial

from machines.archive import ArchiveError, chunks
from roost.host.backups import locks
from roost.host.backups.catalogue import Catalogue
from roost.host.backups.repository import FORMAT_1_ID, Repository
from roost.host.errors import HostError


class Verifier:
    """Reads every chunk of the backups that it is given. A chunk that they share is read once."""

    def __init__(self, repository: Repository) -> None:
        self.damaged: set[str] = set()
        """The digests of the shared chunks that are missing or fail their checksum."""
        self._repository = repository
        self._read: set[str] = set()

    def problems(self, backup_id: str) -> list[str]:
        try:
            listed = self._repository.read(backup_id)
        except HostError as error:
            return [str(error)]
        return [problem for key in listed.objects if (problem := self._problem(listed, key))]

    def _problem(self, listed: Catalogue, key: str) -> str:
        read, damaged = (set(), set()) if listed.format == 1 else (self._read, self.damaged)
        if listed.format > 1 and self._repository.get(listed.objects[key]) is None:
            damaged.add(listed.objects[key])
        try:
            digests = chunks.digests(self._repository.manifest(listed, key))
        except (HostError, ArchiveError) as error:
            return str(error)
        damaged.update(filter(None, chunks.each(partial(self._if_damaged, listed, key), digests - read)))
        read |= digests
        if count := len(digests & damaged):
            return f"{key}: {count} of {len(digests)} chunks are missing or fail their checksum."
        return ""

    def _if_damaged(self, listed: Catalogue, key: str, digest: str) -> str:
        return digest if self._repository.chunk(listed, key, digest) is None else ""


def drop_damaged(repository: Repository, digests: set[str]) -> None:
    """Remove damaged chunks, so that the next backup stores them again instead of relying on them."""
    with locks.exclusive(repository.place):
        for digest in digests:
            if repository.get(digest) is None:
                repository.place.delete(repository.chunk_key(digest))


def expired(backups: dict[str, Catalogue], newest_id: str, keep: int) -> list[str]:
    """Choose what a retention removes, once it has made the backup `newest_id`.

    It sees only this installation's scheduled backups, and spares the last `keep` and the last that missed nothing.
    """
    installation = backups[newest_id].installation
    own = [each for each, listed in backups.items() if listed.scheduled and listed.installation == installation]
    own.sort(key=lambda each: (each == newest_id, backups[each].taken_at))  # whatever the clock has done
    complete = [each for each in own if not backups[each].missed]
    return [each for each in own[:-keep] if each not in complete[-1:]]


def remove(repository: Repository, backup_ids: list[str]) -> None:
    """Remove backups, and then every chunk that no backup needs.

    The catalogues go first, so a crash leaves only unused chunks, which the next removal finds.
    """
    if FORMAT_1_ID in backup_ids:
        raise HostError("A backup of format 1 shares nothing with others. Delete its files to remove it.")
    with locks.exclusive(repository.place) as lock:
        repository.forget(backup_ids)
        for key in repository.chunk_keys() - _needed(repository):
            lock.require_held()
            repository.place.delete(key)


def _needed(repository: Repository) -> set[str]:
    manifests: set[str] = set()
    digests: set[str] = set()
    for backup_id in set(repository.ids()) - {FORMAT_1_ID}:
        try:
            listed = repository.read(backup_id)
            for key, manifest in listed.objects.items():
                if manifest not in manifests:
                    digests |= chunks.digests(repository.manifest(listed, key))
                    manifests.add(manifest)
        except (HostError, ArchiveError) as error:
            raise HostError(
                f"No space was freed, because it is unknown what the backup {backup_id} needs. {error} "
                "If `roost backups verify` finds it damaged, remove it with `roost backups remove`."
            ) from error
    return set(map(repository.chunk_key, manifests | digests))
