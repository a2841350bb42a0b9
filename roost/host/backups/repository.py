"""The backups in one place, and the chunks that they share.

    roost/repository.json   the format and, with a password, the sealed keys
    backups/ID              a catalogue
    chunks/XX/NAME          a chunk of a file, or an object's manifest

Catalogues and chunks are compressed, and then encrypted if the place has a password. A backup of format 1 has its
catalogue in `roost/backup.json`, and an archive object under each key.
"""

import json
import re
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from machines.archive import chunks, objects
from roost.host.backups import catalogue
from roost.host.backups.catalogue import Catalogue, Versioned
from roost.host.backups.encryption import Plain, SealedKeys
from roost.host.backups.places import Place
from roost.host.errors import HostError

FORMAT_1_ID = "format-1"
_SETTINGS, _FORMAT_1_CATALOGUE = "roost/repository.json", "roost/backup.json"
_GIVE_PASSWORD = "Give it with --password-file, ROOST_BACKUP_PASSWORD_FILE or ROOST_BACKUP_PASSWORD."
_DIGEST_CHARACTERS = 64
_ID = re.compile(r"\d{8}T\d{6}\.\d{3}-[0-9a-f]{4}")


class _Settings(Versioned):
    encryption: SealedKeys | None


class Repository:
    def __init__(self, place: Place, password: str) -> None:
        """Open a place to read it. Nothing is written."""
        self.place = place
        self._settings = place.get(_SETTINGS)
        self._keys = Plain()
        self.encrypted = False
        if self._settings is None:
            if _ids_in(place):
                raise HostError(f"The backups in {place} are damaged: {_SETTINGS} is missing.")
        elif sealed := catalogue.parse(_Settings, self._settings, _SETTINGS).encryption:
            if not password:
                raise HostError(f"The backups in {place} are encrypted, and need their password. {_GIVE_PASSWORD}")
            if (keys := sealed.unlock(password)) is None:
                raise HostError(f"The password is wrong for the backups in {place}.")
            self._keys, self.encrypted = keys, True

    @classmethod
    def for_writing(cls, place: Place, password: str) -> "Repository":
        """Open a place to add a backup. The first one decides whether the place is encrypted."""
        if place.get(_SETTINGS) is None and not _ids_in(place):
            settings = _Settings(encryption=SealedKeys.create(password) if password else None)
            place.put(_SETTINGS, settings.model_dump_json(indent=1).encode())
        repository = cls(place, password)
        if password and not repository.encrypted:
            raise HostError(f"{place} was begun with no password, so it cannot take encrypted backups. Give a new one.")
        return repository

    @property
    def shares_chunks(self) -> bool:
        """False for a place that is empty, or has only a backup of format 1."""
        return self._settings is not None

    def ids(self) -> list[str]:
        """List the finished backups, oldest first."""
        format_1 = [FORMAT_1_ID] if self.place.get(_FORMAT_1_CATALOGUE) is not None else []
        return format_1 + _ids_in(self.place)

    def read(self, backup_id: str) -> Catalogue:
        if backup_id == FORMAT_1_ID:
            return catalogue.parse(Catalogue, self.place.get(_FORMAT_1_CATALOGUE), _FORMAT_1_CATALOGUE)
        key = f"backups/{backup_id}"
        blob = self._keys.open(key, self.place.get(key) or b"") or b""
        digest, packed = blob[:_DIGEST_CHARACTERS], blob[_DIGEST_CHARACTERS:]
        return catalogue.parse(Catalogue, chunks.unpack(packed, digest.decode(errors="replace")), key)

    def readable(self) -> dict[str, Catalogue]:
        """Read every catalogue that can be read, oldest first."""
        found = {}
        for backup_id in self.ids():
            with suppress(HostError):
                found[backup_id] = self.read(backup_id)
        return found

    def add(self, listed: Catalogue) -> str:
        """Finish a backup whose chunks are all stored, and return its id."""
        if self.place.get(_SETTINGS) != self._settings:
            raise HostError(f"Another command has begun {self.place} anew meanwhile. Run the backup again.")
        backup_id = f"{listed.taken_at:%Y%m%dT%H%M%S.%f}"[:-3] + f"-{secrets.token_hex(2)}"
        key, text = f"backups/{backup_id}", listed.model_dump_json().encode()
        self.place.put(key, self._keys.seal(key, chunks.digest_of(text).encode() + chunks.pack(text)))
        return backup_id

    def forget(self, backup_ids: list[str]) -> None:
        """Remove catalogues, durably. Their chunks stay."""
        for backup_id in backup_ids:
            self.place.delete(f"backups/{backup_id}")
        self.place.sync("backups")

    def chunk_key(self, digest: str) -> str:
        name = self._keys.name(digest)
        return f"chunks/{name[:2]}/{name}"

    def chunk_keys(self) -> set[str]:
        """List the chunks that are stored."""

        def under(folder: str) -> list[str]:
            return [f"{folder}/{name}" for name in self.place.names(folder) if len(name) == _DIGEST_CHARACTERS]

        return {key for keys in chunks.each(under, (f"chunks/{byte:02x}" for byte in range(256))) for key in keys}

    def put(self, digest: str, data: bytes) -> int:
        """Store a chunk, and return the bytes that it takes."""
        key = self.chunk_key(digest)
        self.place.put(key, blob := self._keys.seal(key, chunks.pack(data)))
        return len(blob)

    def get(self, digest: str) -> bytes | None:
        """Return a chunk, or None if it is missing or damaged."""
        key = self.chunk_key(digest)
        return chunks.unpack(self._keys.open(key, self.place.get(key) or b""), digest)

    def manifest(self, listed: Catalogue, key: str) -> chunks.Manifest:
        digest = listed.objects.get(key, "")
        text = self.place.get(f"{key}/{objects.MANIFEST}") if listed.format == 1 else self.get(digest)
        if text is None or chunks.digest_of(text) != digest:
            raise HostError(f"The backup is damaged: the manifest of {key} is missing or fails its checksum.")
        return chunks.parse(text, key)

    def chunk(self, listed: Catalogue, key: str, digest: str) -> bytes | None:
        """Return a chunk of an object of either format, or None if it is missing or damaged."""
        return chunks.unpack(self.place.get(f"{key}/{digest}"), digest) if listed.format == 1 else self.get(digest)

    def load(self, listed: Catalogue, key: str, target: Path) -> None:
        """Write an object to `target`, whole or not at all, checking every chunk."""
        chunks.join(self.manifest(listed, key), partial(self._require_chunk, listed, key), target)

    def _require_chunk(self, listed: Catalogue, key: str, digest: str) -> bytes:
        if (data := self.chunk(listed, key, digest)) is None:
            raise HostError(f"The backup is damaged: a chunk of {key} is missing or fails its checksum.")
        return data


class Writer:
    """Adds objects to a catalogue, storing only the chunks that the place lacks. Use it under a shared lock."""

    def __init__(self, repository: Repository, listed: Catalogue) -> None:
        self.repository = repository
        self.catalogue = listed
        self._stored = repository.chunk_keys()
        self._sizes: list[int] = []

    @property
    def added_bytes(self) -> int:
        return sum(self._sizes)

    def has(self, digest: str) -> bool:
        return self.repository.chunk_key(digest) in self._stored

    def keep(self, digest: str, data: bytes) -> None:
        if not self.has(digest):
            self._sizes.append(self.repository.put(digest, data))
            self._stored.add(self.repository.chunk_key(digest))

    def add(self, key: str, manifest: chunks.Manifest) -> bool:
        """List an object, unless a chunk of it is not stored."""
        if not all(map(self.has, chunks.digests(manifest))):
            return False
        text = json.dumps(manifest).encode()
        self.keep(digest := chunks.digest_of(text), text)
        self.catalogue.objects[key] = digest
        return True


def _ids_in(place: Place) -> list[str]:
    return sorted(filter(_ID.fullmatch, place.names("backups")))
