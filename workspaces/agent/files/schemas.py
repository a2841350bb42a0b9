"""The shapes of requests about files, and of their answers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from common.api import Input
from workspaces.agent.fields import Path, Position, User
from workspaces.agent.replies import Reply

Mode = Annotated[str, Field(pattern=r"^[0-7]{3,4}$", description="In octal, such as `644`")]
Glob = Annotated[str, Field(min_length=1, max_length=500)]
Globs = Annotated[list[Glob], Field(max_length=100)]
Kind = Literal["file", "directory", "symlink", "other"]


class PathIn(Input):
    path: Path
    user: User | None = None


class StatIn(PathIn):
    follow: bool = Field(False, description="Describe what a link leads to, not the link")


class ListIn(PathIn):
    path: Path = "."
    depth: int = Field(1, ge=1, le=256)
    limit: int = Field(1000, ge=1, le=5000)
    cursor: Path | None = Field(None, description="The `next_cursor` of the previous page")


class ReadIn(PathIn):
    offset: Position = 0
    length: Position | None = None


class WriteIn(PathIn):
    mode: Mode | None = None
    offset: Position | None = Field(None, description="Write in place at this position, which is not atomic")
    append: bool = Field(False, description="Write in place at the end, which is not atomic")


class RemoveIn(PathIn):
    recursive: bool = Field(False, description="Needed for a folder that is not empty")


class FolderIn(PathIn):
    mode: Mode | None = None
    exist_ok: bool = True


class MoveIn(PathIn):
    destination: Path = Field(description="The new name in full, not the folder to move into")
    overwrite: bool = False


class LinkIn(PathIn):
    target: Path
    hard: bool = False


class ChangeIn(PathIn):
    mode: Mode | None = None
    owner: User | None = None
    group: User | None = None
    size_bytes: Position | None = None
    modified_at: AwareDatetime | None = None
    accessed_at: AwareDatetime | None = None


class PackIn(PathIn):
    exclude: Globs = []
    compress: bool = Field(False, description="With gzip")


class WatchIn(PathIn):
    recursive: bool = False
    exclude: Globs = []


class FindIn(PathIn):
    path: Path = "."
    pattern: Glob = Field(description="A glob: for the name, or with a slash for the path below `path`")
    exclude: Globs = [".git"]
    limit: int = Field(1000, ge=1, le=2000)
    timeout_s: float = Field(60, gt=0, le=600)


class PatternIn(Input):
    pattern: str = Field(min_length=1, max_length=100_000)
    regex: bool = Field(False, description="Read the pattern as a Python regular expression")
    ignore_case: bool = False
    user: User | None = None
    timeout_s: float = Field(60, gt=0, le=600)


class GrepIn(PatternIn):
    path: Path = "."
    include: Globs = []
    exclude: Globs = [".git"]
    limit: int = Field(200, ge=1, le=1000)


class ReplaceIn(PatternIn):
    paths: list[Path] = Field(min_length=1, max_length=500)
    replacement: str = Field(max_length=100_000)


class Entry(Reply):
    path: str
    name: str
    type: Kind
    size_bytes: int
    mode: str
    permissions: str
    uid: int
    gid: int
    owner: str
    group: str
    modified_at: datetime
    accessed_at: datetime
    changed_at: datetime
    attributes: dict[str, str] = Field(description="Extended attributes under `user.`, without that prefix")
    target: str | None = None
    real_path: str | None = Field(None, description="Where a link leads in the end")
    target_type: Kind | None = Field(None, description="Null for a link that leads nowhere")


class Listing(Reply):
    items: list[Entry]
    next_cursor: str | None


class Found(Reply):
    items: list[Entry]
    truncated: bool


class Match(Reply):
    path: str
    line: int
    column: int
    text: str


class Matches(Reply):
    items: list[Match]
    truncated: bool


class ReplacedFile(Reply):
    path: str
    replacements: int
    error: str | None = None


class Replaced(Reply):
    items: list[ReplacedFile]


class Unpacked(Reply):
    entries: int


class FileEvent(Reply):
    type: Literal["started", "create", "write", "chmod", "rename", "remove", "missed"]
    path: str
    name: str = Field(description="The path below the watched folder")
    is_directory: bool


class FileEvents(Reply):
    items: list[FileEvent]
