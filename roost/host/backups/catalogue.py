"""The list of what a backup holds. It is written last, so a backup is whole or absent."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from machines import archive
from machines.archive import Bucket
from machines.layout import FORMAT
from roost.host.errors import HostError

DATABASE, KEYS = "roost/database", "roost/keys"
_KEY = "roost/backup.json"
_ObjectKey = Annotated[str, Field(pattern=r"^(roost|workspaces|volumes|images|snapshots)/\w[\w.-]*$")]


class _Versioned(BaseModel):
    format: int = FORMAT


class Catalogue(_Versioned):
    host: str
    taken_at: datetime
    objects: dict[_ObjectKey, str] = Field(default={}, alias="parcels")
    """By key, the SHA-256 of each archive object's manifest, which in turn has that of every chunk."""
    deleted: list[str] = []
    """The keys of what the dump still has a row for, but was deleted before its disk could be copied."""

    def save(self, bucket: Bucket, key: str, source: Path) -> None:
        archive.save(bucket, key, source)
        self.objects[key] = _digest(bucket, key)

    def load(self, bucket: Bucket, key: str, target: Path) -> None:
        if _digest(bucket, key) != self.objects.get(key):
            raise HostError(f"The backup is damaged: {key}/manifest.json is missing or fails its checksum.")
        archive.load(bucket, key, target)

    def write(self, bucket: Bucket) -> None:
        bucket.put(_KEY, self.model_dump_json(indent=1, by_alias=True).encode())


def open_bucket(place: str) -> Bucket:
    if "://" in place and not place.startswith("s3://"):
        raise HostError(f"Give a folder or s3://BUCKET/PREFIX, not {place}.")
    return archive.bucket(place if "://" in place else str(Path(place).resolve()))


def exists(bucket: Bucket) -> bool:
    return bucket.get(_KEY) is not None


def read(bucket: Bucket) -> Catalogue:
    if (text := bucket.get(_KEY)) is None:
        raise HostError(f"There is no finished backup there: {_KEY} is missing.")
    try:
        if (found := _Versioned.model_validate_json(text).format) != FORMAT:
            raise HostError(f"The backup has format {found}, and this Roost reads format {FORMAT}. Upgrade Roost.")
        return Catalogue.model_validate_json(text)
    except ValidationError:
        raise HostError(f"The backup is damaged: {_KEY} cannot be read.") from None


def _digest(bucket: Bucket, key: str) -> str:
    return hashlib.sha256(bucket.get(f"{key}/manifest.json") or b"").hexdigest()
