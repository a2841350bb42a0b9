"""The shapes of requests to git, and of their answers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from common.api import Input
from workspaces.agent.fields import Path, Timeout, User
from workspaces.agent.replies import Reply

Word = Annotated[str, Field(pattern=r"^[^-\x00-\x20][^\x00-\x1f]*$", max_length=2000)]
"""Cannot be taken for an option."""
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=8000)]
Paths = Annotated[list[Path], Field(max_length=500)]
Change = Literal["unmodified", "modified", "added", "deleted", "renamed", "copied", "untracked", "conflicted"]


class RepositoryIn(Input):
    path: Path = Field(".", description="The repository's folder")
    user: User | None = None
    timeout_s: Timeout = 600


class CredentialIn(RepositoryIn):
    username: Line = "x-access-token"
    password: Line | None = Field(None, repr=False, description="Or a token. Lent to git for this call only")


class CloneIn(CredentialIn):
    url: Word = Field(repr=False)
    path: Path
    branch: Word | None = None
    commit: Word | None = None
    depth: int | None = Field(None, ge=1, le=1_000_000)
    submodules: bool = False


class InitIn(RepositoryIn):
    branch: Word = "main"
    bare: bool = False


class DiffIn(RepositoryIn):
    base: Word | None = Field(None, description="By default the last commit")
    staged: bool = Field(False, description="Compare the index, not the files")
    untracked: bool = Field(True, description="Include new files that are not ignored")
    files: Paths = []


class LogIn(RepositoryIn):
    ref: Word = "HEAD"
    limit: int = Field(50, ge=1, le=1000)


class BranchIn(RepositoryIn):
    name: Word
    start: Word | None = None
    checkout: bool = True


class DeleteBranchIn(RepositoryIn):
    name: Word
    force: bool = Field(False, description="Also if it has commits that are not merged")


class CheckoutIn(RepositoryIn):
    ref: Word


class AddIn(RepositoryIn):
    files: Paths = Field([], description="By default every change")


class CommitIn(RepositoryIn):
    message: str = Field(min_length=1, max_length=30_000)
    all: bool = Field(False, description="Stage every change first, new files too")
    allow_empty: bool = False
    author_name: Line | None = None
    author_email: Line | None = None


class RemoteIn(CredentialIn):
    remote: Word | None = Field(None, description="By default the branch's own, or `origin`")
    branch: Word | None = Field(None, description="By default the current one")


class PushIn(RemoteIn):
    force: bool = Field(False, description="Overwrite what the remote had when it was last fetched")


class PullIn(RemoteIn):
    strategy: Literal["ff-only", "merge", "rebase"] = "ff-only"


class ChangedFile(Reply):
    path: str
    staged: Change
    unstaged: Change
    old_path: str | None = None


class GitStatus(Reply):
    branch: str | None = Field(None, description="Null when no branch is checked out")
    commit: str | None = Field(None, description="Null before the first commit")
    upstream: str | None = None
    ahead: int = 0
    behind: int = 0
    files: list[ChangedFile]


class Branch(Reply):
    name: str
    commit: str
    current: bool
    remote: bool


class Branches(Reply):
    items: list[Branch]


class Commit(Reply):
    commit: str
    author_name: str
    author_email: str
    authored_at: datetime
    message: str


class Commits(Reply):
    items: list[Commit]
