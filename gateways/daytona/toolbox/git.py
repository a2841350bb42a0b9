"""Git."""

from typing import Literal

from ninja import Query, Router
from pydantic import Field

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import Conflict
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from gateways.daytona.wire import Unsupported
from workspaces.agent.commands import running as commands
from workspaces.agent.commands.schemas import ExecIn
from workspaces.agent.git import changing, reading, running, schemas
from workspaces.agent.git.schemas import Line, Paths, RepositoryIn, Word

router = Router()

GIT = f"{TOOLBOX}/git"


class Repository(Body):
    """A request about a repository.

    Its subclasses use the names of Roost's own requests, so that `given` can fill those.
    """

    path: str = "."

    def given(self, *without: str) -> Json:
        return {name: value for name, value in self.model_dump(exclude=set(without)).items() if value not in (None, "")}

    @property
    def where(self) -> RepositoryIn:
        return RepositoryIn(path=self.path or ".")


class RemoteRequest(Repository):
    username: str | None = None
    password: str | None = None
    branch: str | None = None
    remote: str | None = None


class Clone(RemoteRequest):
    url: str
    commit: str | None = Field(None, alias="commit_id")
    depth: int | None = None
    insecure_skip_tls: bool | None = None


class Init(Repository):
    bare: bool | None = None
    branch: str | None = Field(None, alias="initial_branch")


class Files(Repository):
    files: Paths = []


class Commit(Repository):
    message: str
    author_name: str = Field(alias="author")
    author_email: str = Field(alias="email")
    allow_empty: bool | None = None


class Branch(Repository):
    name: Word


class Checkout(Repository):
    ref: str = Field(alias="branch")


class Reset(Files):
    mode: Literal["soft", "mixed", "hard", "merge", "keep"] | None = None
    target: Word = "HEAD"


class Restore(Files):
    source: Word | None = None
    staged: bool | None = None
    worktree: bool | None = None


class Remote(Repository):
    name: Word
    url: Word
    fetch: bool | None = None
    overwrite: bool | None = None


class Settings(Repository):
    scope: Literal["global", "local", "system"] = "global"


class Key(Settings):
    key: Word


class Setting(Key):
    value: str


class Identity(Settings):
    name: Line
    email: Line


class Login(Body):
    username: Line
    password: Line
    host: Line = "github.com"
    protocol: Literal["http", "https"] = "https"


async def _git(request: ApiRequest, id: str, wanted: Repository, *arguments: str | None, check: bool = True) -> str:
    return await running.text(await reach(request.auth, id), wanted.where, *arguments, check=check)


@router.post(f"{GIT}/clone")
async def clone(request: ApiRequest, id: Text, wanted: Clone) -> None:
    if wanted.insecure_skip_tls:
        raise Unsupported("insecure_skip_tls")
    await changing.clone(await reach(request.auth, id), schemas.CloneIn(**wanted.given("insecure_skip_tls")))


@router.post(f"{GIT}/init")
async def init(request: ApiRequest, id: Text, wanted: Init) -> None:
    await changing.init(await reach(request.auth, id), schemas.InitIn(**{"branch": "master"} | wanted.given()))


@router.post(f"{GIT}/add")
async def add(request: ApiRequest, id: Text, wanted: Files) -> None:
    await changing.add(await reach(request.auth, id), schemas.AddIn(**wanted.given()))


@router.post(f"{GIT}/commit")
async def commit(request: ApiRequest, id: Text, wanted: Commit) -> Json:
    return {"hash": (await changing.commit(await reach(request.auth, id), schemas.CommitIn(**wanted.given()))).commit}


@router.post(f"{GIT}/checkout")
async def checkout(request: ApiRequest, id: Text, wanted: Checkout) -> None:
    await changing.checkout(await reach(request.auth, id), schemas.CheckoutIn(**wanted.given()))


@router.post(f"{GIT}/pull")
async def pull(request: ApiRequest, id: Text, wanted: RemoteRequest) -> None:
    await changing.pull(await reach(request.auth, id), schemas.PullIn(**wanted.given()))


@router.post(f"{GIT}/push")
async def push(request: ApiRequest, id: Text, wanted: RemoteRequest) -> None:
    await changing.push(await reach(request.auth, id), schemas.PushIn(**wanted.given()))


@router.post(f"{GIT}/reset")
async def reset(request: ApiRequest, id: Text, wanted: Reset) -> None:
    await _git(request, id, wanted, "reset", wanted.mode and f"--{wanted.mode}", wanted.target, "--", *wanted.files)


@router.post(f"{GIT}/restore")
async def restore(request: ApiRequest, id: Text, wanted: Restore) -> None:
    places = [f"--{place}" for place in ("staged", "worktree") if getattr(wanted, place)]
    source = wanted.source and f"--source={wanted.source}"
    await _git(request, id, wanted, "restore", *places, source, "--", *wanted.files)


@router.get(f"{GIT}/status")
async def get_status(request: ApiRequest, id: Text, wanted: Query[Repository]) -> Json:
    def word(change: str) -> str:
        return "Updated but unmerged" if change == "conflicted" else change.capitalize()

    status = await reading.status(await reach(request.auth, id), wanted.where)
    return status.model_dump(include={"ahead", "behind", "upstream"}) | {
        "currentBranch": status.branch or "",
        "detached": status.branch is None,
        "branchPublished": status.upstream is not None,
        "fileStatus": [
            {"name": it.path, "staging": word(it.staged), "worktree": word(it.unstaged), "extra": it.old_path or ""}
            for it in status.files
        ],
    }


@router.get(f"{GIT}/history")
async def get_history(request: ApiRequest, id: Text, wanted: Query[Repository]) -> list[Json]:
    log = await reading.log(await reach(request.auth, id), schemas.LogIn(limit=1000, **wanted.given()))
    return [
        {
            "hash": each.commit,
            "author": each.author_name,
            "email": each.author_email,
            "message": each.message,
            "timestamp": each.authored_at,
        }
        for each in log.items
    ]


@router.get(f"{GIT}/branches")
async def list_branches(request: ApiRequest, id: Text, wanted: Query[Repository]) -> Json:
    found = (await reading.branches(await reach(request.auth, id), wanted.where)).items
    current = next((branch.name for branch in found if branch.current), None)
    return {"branches": [branch.name for branch in found if not branch.remote], "current": current}


@router.post(f"{GIT}/branches")
async def create_branch(request: ApiRequest, id: Text, wanted: Branch) -> None:
    await changing.create_branch(await reach(request.auth, id), schemas.BranchIn(**wanted.given()))


@router.delete(f"{GIT}/branches")
async def delete_branch(request: ApiRequest, id: Text, wanted: Branch) -> None:
    await changing.delete_branch(await reach(request.auth, id), schemas.DeleteBranchIn(force=True, **wanted.given()))


@router.get(f"{GIT}/remotes")
async def list_remotes(request: ApiRequest, id: Text, wanted: Query[Repository]) -> Json:
    lines = (await _git(request, id, wanted, "remote", "--verbose")).splitlines()
    pairs = [running.fields(line.removesuffix(" (push)"), "\t", 2) for line in lines if line.endswith(" (push)")]
    return {"remotes": [{"name": name, "url": url} for name, url in pairs]}


@router.post(f"{GIT}/remotes")
async def add_remote(request: ApiRequest, id: Text, wanted: Remote) -> None:
    if wanted.overwrite:
        await _git(request, id, wanted, "remote", "remove", wanted.name, check=False)
    await _git(request, id, wanted, "remote", "add", "--fetch" if wanted.fetch else None, wanted.name, wanted.url)


@router.get(f"{GIT}/config")
async def get_setting(request: ApiRequest, id: Text, wanted: Query[Key]) -> Json:
    return {"value": await _git(request, id, wanted, "config", f"--{wanted.scope}", wanted.key, check=False) or None}


@router.post(f"{GIT}/config")
async def set_setting(request: ApiRequest, id: Text, wanted: Setting) -> None:
    await _git(request, id, wanted, "config", f"--{wanted.scope}", "--", wanted.key, wanted.value)


@router.post(f"{GIT}/config/user")
async def set_identity(request: ApiRequest, id: Text, wanted: Identity) -> None:
    for key, value in (("user.name", wanted.name), ("user.email", wanted.email)):
        await _git(request, id, wanted, "config", f"--{wanted.scope}", "--", key, value)


@router.post(f"{GIT}/credentials")
async def store_login(request: ApiRequest, id: Text, wanted: Login) -> None:
    """Store a git credential. It goes over stdin, which keeps the password out of the record of commands."""
    await _git(request, id, Repository(), "config", "--global", "credential.helper", "store")
    login = "".join(f"{name}={value}\n" for name, value in wanted.model_dump().items())
    result = await commands.run(await reach(request.auth, id), ExecIn(command="git credential approve", stdin=login))
    if result.exit_code:
        raise Conflict(result.stderr.decode(errors="replace"), code="git_failed")
