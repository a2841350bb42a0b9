"""The API's replies as typed objects. States and reasons are plain strings, since a newer server may add some."""

from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Self, get_args, get_origin, get_type_hints

from roost_client.errors import CommandFailed

Json = dict[str, Any]


class Model:
    """A reply whose fields are attributes, including any that a newer server adds."""

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        """The JSON as it came."""

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt field

        def __getattr__(self, name: str) -> Any:
            kind, raw = fields_of(type(self)).get(name), vars(self).get("raw", {})
            if name in raw or NoneType in get_args(kind):
                return _converted(kind, raw.get(name))
            advice = ". The server has not sent it; refresh() loads a handle that ref() made" if kind else ""
            raise AttributeError(f"{type(self).__name__} has no {name!r}{advice}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.raw})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.raw.items())})"


@cache
def fields_of(model: type[Model]) -> dict[str, Any]:
    """Return the names and types of a model's fields."""
    return get_type_hints(model)


def _converted(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _converted(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [_converted(get_args(kind)[0], item) for item in value]
    if kind is datetime:
        return datetime.fromisoformat(value)
    return kind(value) if isinstance(kind, type) and issubclass(kind, Model) else value


class Attachment(Model):
    """A volume in a workspace. Both are given by id."""

    volume: str
    workspace: str
    path: str
    read_only: bool
    deletes_volume: bool
    """The volume is a copy, and is deleted with the workspace unless it is detached."""
    state: str


class WorkspaceInfo(Model):
    """What the server last said of a workspace."""

    id: str
    name: str
    state: str
    """`running`, `suspended`, `stopped`, `archived`, `failed`, `lost`, or a step between them."""
    reason: str
    held: bool
    """Whether it is `running`, but kept still while its host is short of disk or memory."""
    memory: str | None
    """Where a suspended workspace's memory is: `saved`, `resident` or `lost`."""
    memory_lost: str
    """Why its last start could not bring its processes back."""
    runtime: str
    isolation: str
    host: str
    image: str
    parent_id: str | None
    cpu: int
    memory_mib: int
    disk_gib: int
    max_processes: int
    disk_io_mibps: int
    read_only_root: bool
    scratch_mib: int
    env_names: list[str]
    labels: dict[str, str]
    network: Json
    volumes: list[Attachment]
    idle_timeout_s: int
    on_idle: str
    archive_after_s: int | None
    awake_because: list[str] | None
    """What holds off the idle timer. Only `get` and `refresh` fill it."""
    expires_at: datetime | None
    on_expiry: str
    wake_lifetime_s: int | None
    delete_after_stop_s: int | None
    delete_after_suspend_s: int | None
    auto_delete_at: datetime | None
    """When a timer will delete it, if nothing changes."""
    delete_at: datetime | None
    undo_snapshot_id: str | None
    """Restore this snapshot to undo the last restore."""
    setting_up: bool
    created_at: datetime
    started_at: datetime | None


class Setup(Model):
    """How a workspace's set-up went."""

    state: str
    """`waiting`, `running`, `done` or `failed`."""
    error: str
    output: str
    git_url: str
    branch: str
    dotfiles_url: str


class CommandInfo(Model):
    """What the server last said of a command."""

    id: str
    pid: int | None
    tag: str | None
    command: str
    cwd: str | None
    user: str
    session: str | None
    pty: bool
    running: bool
    exit_code: int | None
    """124 after a timeout, and 128 + n after signal n."""
    signal: int | None
    reason: str | None
    """`exited`, `timeout`, `oom` or `signal`."""
    message: str
    """Explains an ending that is not a plain exit."""
    shell_restarted: bool
    started_at: datetime
    ended_at: datetime | None
    stdout_bytes: int
    stderr_bytes: int


class ExecResult(CommandInfo):
    """A command with its output. Past `max_output_bytes`, both ends of each stream are kept."""

    stdout: str
    stderr: str
    truncated: bool
    stdout_dropped_bytes: int
    stderr_dropped_bytes: int
    duration_s: float | None

    def check(self) -> Self:
        """Return this result if the exit code is 0, and raise CommandFailed if not."""
        if self.exit_code != 0:
            ending = "is still running" if self.running else f"exited with {self.exit_code}"
            said = self.message or (self.stderr or self.stdout)[-1000:].strip()
            raise CommandFailed(f"`{self.command}` {ending}. {said}".strip(), details=self.raw)
        return self


class Output(Model):
    """A piece of a command's output."""

    type: str
    """`stdout` or `stderr`."""
    data: str
    offset: int
    next_offset: int
    """Where to resume this stream, in bytes."""


class SessionInfo(Model):
    """A lasting shell."""

    name: str
    pid: int | None
    user: str
    cwd: str | None
    busy: bool
    created_at: datetime


class TerminalInfo(Model):
    """A running terminal."""

    name: str
    pid: int
    cols: int
    rows: int
    viewers: int
    user: str


class Share(Model):
    """A link to a terminal."""

    id: str
    terminal: str
    writable: bool
    created_at: datetime
    expires_at: datetime


class NewShare(Share):
    """A link to a terminal, with the address that is shown only once."""

    url: str


class Entry(Model):
    """A file, a folder or a link."""

    path: str
    name: str
    type: str
    """`file`, `directory`, `symlink` or `other`."""
    size_bytes: int
    mode: str
    """In octal, such as `0644`."""
    permissions: str
    uid: int
    gid: int
    owner: str
    group: str
    modified_at: datetime
    accessed_at: datetime
    changed_at: datetime
    attributes: dict[str, str]
    target: str | None
    real_path: str | None
    target_type: str | None


class Found(Model):
    """The files with a matching name. `truncated` says that there were more than `limit`."""

    items: list[Entry]
    truncated: bool


class Match(Model):
    """A matching line."""

    path: str
    line: int
    column: int
    text: str


class Matches(Model):
    """The matching lines. `truncated` says that there were more than `limit`."""

    items: list[Match]
    truncated: bool


class Replaced(Model):
    """What a replacement did to one file."""

    path: str
    replacements: int
    error: str | None


class FileEvent(Model):
    """A change in a watched folder."""

    type: str
    """`started`, `create`, `write`, `chmod`, `rename` or `remove`. `missed` means look again."""
    path: str
    name: str
    """The path below the watched folder."""
    is_directory: bool


class ChangedFile(Model):
    """A line of `git status`."""

    path: str
    staged: str
    unstaged: str
    old_path: str | None


class GitStatus(Model):
    """The state of a repository."""

    branch: str | None
    commit: str | None
    upstream: str | None
    ahead: int
    behind: int
    files: list[ChangedFile]


class Commit(Model):
    """A git commit."""

    commit: str
    author_name: str
    author_email: str
    authored_at: datetime
    message: str


class Branch(Model):
    """A git branch."""

    name: str
    commit: str
    current: bool
    remote: bool


class CodeError(Model):
    """What a cell raised."""

    name: str
    value: str
    traceback: str


class CodeResult(Model):
    """What a cell printed, showed and raised."""

    reason: str
    """`finished`, `timeout`, `interrupted`, `oom` or `kernel_died`."""
    duration_s: float
    state_lost: bool
    restarted: bool
    stdout: str
    stderr: str
    results: list[Json]
    """Each maps MIME types to data."""
    error: CodeError | None
    execution_count: int | None
    truncated: bool

    @property
    def text(self) -> str | None:
        """The last result as plain text."""
        return self.results[-1].get("text/plain") if self.results else None


class CodeEvent(Model):
    """One thing that a running cell reports. Its `type` says which other fields are set."""

    type: str
    """`started`, `stdout`, `stderr`, `result`, `exception`, `count`, `truncated` or `end`."""
    text: str | None
    """Of `stdout` and `stderr`."""
    data: Json | None
    """Of `result`: MIME types and their data."""
    name: str | None
    """Of `exception`, as are `value` and `traceback`."""
    value: str | None
    traceback: str | None
    reason: str | None
    """Of `end`."""


class CodeContext(Model):
    """A kernel with variables of its own."""

    name: str
    language: str
    cwd: str
    busy: bool
    created_at: datetime


class SnapshotDisk(Model):
    """A volume as a snapshot holds it."""

    id: str
    name: str
    size_gib: int
    path: str | None
    read_only: bool


class SnapshotInfo(Model):
    """What the server last said of a snapshot."""

    id: str
    name: str
    state: str
    reason: str
    workspace: str | None
    volume: str | None
    memory: bool
    """Whether it has processes too."""
    scheduled: bool
    undo: bool
    """Roost took it just before a restore, and deletes it at `expires_at`."""
    expires_at: datetime | None
    runtime: str | None
    image: str | None
    cpu: int | None
    memory_mib: int | None
    disk_gib: int | None
    volumes: list[SnapshotDisk]
    size_bytes: int
    labels: dict[str, str]
    created_at: datetime


class Schedule(Model):
    """How often a volume is snapshotted, and how many snapshots are kept."""

    every_s: int
    keep: int


class VolumeInfo(Model):
    """What the server last said of a volume."""

    id: str
    name: str
    state: str
    reason: str
    size_gib: int
    host: str
    family: str | None
    labels: dict[str, str]
    attachments: list[Attachment]
    snapshot_schedule: Schedule | None
    next_snapshot_at: datetime | None
    schedule_error: str
    undo_snapshot_id: str | None
    """Restore this snapshot to undo the last restore."""
    created_at: datetime


class Port(Model):
    """A port that something in the workspace listens on."""

    port: int
    addresses: list[str]
    pid: int | None
    process: str | None
    url: str
    """For members of the team."""


class Preview(Model):
    """A link to a workspace's port."""

    id: str
    port: int
    url: str
    """Needs no other credential until it expires."""
    private_url: str
    token: str
    """For the header Roost-Preview-Token, in place of the query in `url`."""
    created_by: str
    expires_at: datetime
    created_at: datetime


class Image(Model):
    """An image that workspaces can start from."""

    id: str
    name: str
    state: str
    shared: bool
    built_in: bool
    source: str
    digest: str
    size_bytes: int
    env: dict[str, str]
    user: str
    workdir: str
    entrypoint: list[str]
    cmd: list[str]
    labels: dict[str, str]
    created_at: datetime


class BuildInfo(Model):
    """What the server last said of an image's build."""

    id: str
    name: str
    source: str
    shared: bool
    state: str
    """`queued`, `running`, `ready`, `failed` or `cancelled`."""
    progress: str
    error_code: str
    reason: str
    labels: dict[str, str]
    created_at: datetime
    ended_at: datetime | None
