"""The list of what a backup holds. It is written last, so a backup is whole or absent."""

from datetime import datetime
from typing import Annotated, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from roost.host.errors import HostError

FORMAT = 2
"""The version of a place's layout. In format 1 a place holds one backup, as archive objects."""
DATABASE, KEYS = "roost/database", "roost/keys"
_ObjectKey = Annotated[str, Field(pattern=r"^(roost|workspaces|volumes|images|snapshots)/\w[\w.-]*$")]


class Versioned(BaseModel):
    format: int = FORMAT


class Catalogue(Versioned):
    host: str
    taken_at: datetime
    installation: str = ""
    """The id of the first host, which a restore keeps."""
    scheduled: bool = False
    """Whether it was made under a retention, which alone may remove it."""
    objects: dict[_ObjectKey, str] = Field(default={}, validation_alias=AliasChoices("objects", "parcels"))
    """By key, the SHA-256 of each object's manifest, which in turn has that of every chunk."""
    deleted: list[str] = []
    """The keys of what the dump still has a row for, but was deleted before its disk could be copied."""
    missed: list[str] = []
    """The keys of what could not be copied. `objects` has the copy from an earlier backup, if there was one."""


V = TypeVar("V", bound=Versioned)


def parse(kind: type[V], text: bytes | None, key: str) -> V:
    """Read the record that was stored under `key`, refusing one of a later format."""
    try:
        if (found := Versioned.model_validate_json(text or b"").format) > FORMAT:
            raise HostError(f"The backup has format {found}, and this Roost reads up to {FORMAT}. Upgrade Roost.")
        return kind.model_validate_json(text or b"")
    except ValidationError:
        raise HostError(f"The backup is damaged: {key} cannot be read.") from None
