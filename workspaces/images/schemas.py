"""The shapes of requests about images, and of their answers."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, model_validator

from common.api import Input
from machines.images import references
from networking.schemas import NetworkIn
from workspaces.agent.fields import Path, User
from workspaces.representations import Out
from workspaces.schemas import Cpu, Env, Labels, MemoryMib, RuntimeName, any_case

MAX_AT_ONCE = 1000


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._:@-]*(/[a-z0-9][a-z0-9._:@-]*)*", name) or name == "scratch":
        raise ValueError(
            "a name has letters, digits and . _ - : @ /, begins with a letter or digit, and is not scratch"
        )
    return name


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


ImageName = Annotated[str, Field(max_length=200), any_case, AfterValidator(_name)]
Remote = Annotated[str, Field(max_length=400), AfterValidator(lambda text: str(references.Reference.parse(text)))]
Package = Annotated[str, Field(min_length=1, max_length=500)]
Packages = Annotated[list[Package], Field(min_length=1, max_length=500), BeforeValidator(_listed)]


class Credentials(Input):
    registry: Annotated[str, Field(max_length=300), AfterValidator(references.registry_name)] | None = Field(
        None, description="May be left out beside `reference`"
    )
    username: str = Field(min_length=1, max_length=500, pattern="^[^:]+$")
    password: SecretStr = Field(min_length=1, max_length=16384)


class Copy(Input):
    source: Path = Field(description="In the context; it may have wildcards")
    target: Path
    owner: User | None = None
    mode: str | None = Field(None, pattern="^[0-7]{3,4}$")


class Step(Input):
    """One step of a build. Give exactly one field, or `user` beside `run`."""

    apt: Packages | None = None
    pip: Packages | None = None
    run: str | None = Field(None, min_length=1, max_length=100_000)
    copy_: Copy | None = Field(None, alias="copy")
    env: Env | None = None
    workdir: Path | None = None
    user: User | None = Field(None, description="Alone, for later steps and the image; beside `run`, for that step")

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        given = {name for name, value in self if value is not None}
        if len(given) != 1 and given != {"run", "user"}:
            raise ValueError("a step has exactly one of apt, pip, run, copy, env, workdir and user")
        return self


class ImageIn(Input):
    """An image to pull, import or build.

    Give one of `reference`, `archive`, `dockerfile` and `steps`. An image of the same name is replaced.
    """

    name: ImageName
    reference: Remote | None = Field(None, description="In a registry, by tag or digest")
    archive: UUID | None = Field(None, description="An upload that holds an OCI or Docker archive")
    dockerfile: str | None = Field(None, max_length=256 * 1024)
    steps: list[Step] | None = Field(None, max_length=200)
    base: str = Field("base", min_length=1, max_length=400, description="What `steps` start from, as FROM names it")
    context: Annotated[list[UUID], Field(max_length=100), BeforeValidator(_listed)] = Field(
        [], description="Uploads that hold tar archives, which are laid over each other"
    )
    files: dict[Path, str] = Field({}, max_length=1000, description="Text files to add to the context")
    args: Env = Field({}, description="Values for ARG")
    target: str | None = Field(None, max_length=200, description="The stage to end with; by default the last")
    no_cache: bool = False
    credentials: Annotated[list[Credentials], Field(max_length=20), BeforeValidator(_listed)] = []
    insecure: bool = Field(False, description="Accept registries without a valid certificate, or without TLS")
    network: NetworkIn | None = Field(None, description="For pulls and steps; by default as for a new workspace")
    runtime: RuntimeName | None = Field(None, description="For the steps. The image runs on all three")
    cpu: Cpu = 1
    memory_mib: MemoryMib = 2048
    timeout_s: int = Field(3600, ge=1, le=6 * 3600)
    shared: bool = Field(False, description="For every team. Only a Roost admin may")
    labels: Labels = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.reference, self.archive, self.dockerfile, self.steps)) != 1:
            raise ValueError("give exactly one of reference, archive, dockerfile and steps")
        for each in self.credentials:
            if self.reference:
                each.registry = each.registry or references.Reference.parse(self.reference).registry
            elif not each.registry:
                raise ValueError("credentials for a build must name their registry")
        return self


class ManyIn(Input):
    items: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_AT_ONCE, description="Bodies of POST /images")


class ImageOut(Out):
    id: UUID
    name: str
    state: Literal["ready"] = "ready"
    shared: bool
    built_in: bool
    source: str = Field(description="A reference, or `archive`, `dockerfile` or `steps`")
    digest: str = Field(description="Of its OCI configuration, for an image that was not built here")
    size_bytes: int
    env: dict[str, str] = {}
    user: str = ""
    workdir: str = ""
    entrypoint: list[str] = []
    cmd: list[str] = []
    labels: dict[str, str]
    created_at: datetime


class BuildOut(Out):
    id: UUID
    name: str
    source: str
    shared: bool
    state: Literal["queued", "running", "ready", "failed", "cancelled"]
    progress: str
    error_code: str
    reason: str
    labels: dict[str, str]
    created_at: datetime
    ended_at: datetime | None


class Outcome(BaseModel):
    name: str
    build: BuildOut | None = Field(None, description="Null if it was refused at once")
    error: dict[str, Any] | None = Field(None, description="`code` and `message`, if it was refused or has failed")


class Position(BaseModel):
    offset: int = Field(0, ge=0, lt=2**31, description="The `next_offset` of the previous part")


class LogPage(BaseModel):
    text: str
    next_offset: int
    ended: bool = Field(description="Whether the build is over and this is the end of its log")


class UploadOut(Out):
    id: UUID
    size_bytes: int
    sha256: str
