"""What is known of an image besides its disk. All of it comes from a tenant, so it is bounded here."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from machines import store
from machines.layout import Layout

RECORD = "image.json"
DISK = "root.img"
MAX_CONFIG_BYTES = 256 * 1024

_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_Id = Annotated[int, Field(ge=0, lt=2**32)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Config(BaseModel):
    env: dict[Annotated[str, Field(pattern=r"^[^\x00=]+$")], _Text] = {}
    user: _Text = ""
    workdir: _Text = "/"
    entrypoint: list[_Text] = []
    cmd: list[_Text] = []
    run_folders: list[tuple[_Text, _Id, _Id, _Id]] = []
    """The path, mode, owner and group of each folder under /run, which a workspace holds in memory."""

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(self.model_dump_json()) > MAX_CONFIG_BYTES:
            raise ValueError(f"an image's variables and settings may hold at most {MAX_CONFIG_BYTES} bytes")
        return self


class Record(BaseModel):
    key: str
    """Its folder in the store."""
    config: Config = Config()
    digest: Annotated[str, Field(pattern="^(sha256:[0-9a-f]{64})?$")] = ""
    layers: list[Sha256] = Field([], max_length=1000)

    @classmethod
    def read(cls, layout: Layout, key: str) -> Self:
        return cls.model_validate({"key": key} | (store.read_json(layout.image(key) / RECORD) or {}))
