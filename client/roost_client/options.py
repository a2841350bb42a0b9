"""The keyword arguments of the SDK's methods. They are the API's fields, and one that is left out has its default."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, Required, TypedDict

Labels = Mapping[str, str] | Sequence[str]
"""A filter, all of which must match: `{"job": "42"}`, or `["job=42", "owner"]`, where a bare key matches any value."""
CommandLine = str | Sequence[str]
"""A line for the shell, or a program and its arguments."""


class Network(TypedDict, total=False):
    mode: Literal["none", "allowlist", "public"]
    allow: Sequence[str]
    """Domains, `*.domains`, addresses and CIDRs."""
    deny: Sequence[str]
    lists: Sequence[str]
    secrets: Sequence[str]
    private_network: str


class Setup(TypedDict, total=False):
    git_url: str
    branch: str
    git_secret: str
    script: str
    dotfiles_url: str


class Mount(TypedDict, total=False):
    volume: Required[str]
    path: str
    read_only: bool


class Fork(TypedDict, total=False):
    name: str
    env: Mapping[str, str]
    labels: Mapping[str, str]
    idle_timeout_s: int
    """When idle for this long, do what `on_idle` says; 0 is never."""
    on_idle: Literal["suspend", "stop"]
    lifetime_s: int | None
    """After this long, do what `on_expiry` says."""
    on_expiry: Literal["suspend", "stop", "delete"]
    wake_lifetime_s: int | None
    """With this, a suspend or stop lifts the lifetime, and a wake gives this one, ending in a suspend."""
    delete_after_stop_s: int | None
    """Delete it this long after a stop that you or your timers asked for. None is never."""
    delete_after_suspend_s: int | None
    """The same, after a suspend."""


class _WorkspaceSettings(Fork, total=False):
    cpu: int
    memory_mib: int
    disk_gib: int
    archive_after_s: int | None
    network: Network


class NewWorkspace(_WorkspaceSettings, total=False):
    image: str
    snapshot: str
    """Start from this snapshot, with its settings for whatever is left out."""
    runtime: str
    """`microvm`, `gvisor` or `container`. By default the strongest isolation that runs at full speed."""
    max_processes: int
    disk_io_mibps: int
    read_only_root: bool
    scratch_mib: int
    setup: Setup
    volumes: Sequence[Mount]


class WorkspaceChange(_WorkspaceSettings, total=False):
    restart: bool
    """Whether a new size may restart the workspace, which ends its processes."""


class WorkspaceFilter(TypedDict, total=False):
    state: Sequence[str]
    runtime: str
    name: str
    """A part of the name."""


class AsUser(TypedDict, total=False):
    user: str | None
    """A user of the workspace to act as."""


class Process(AsUser, total=False):
    cwd: str
    env: Mapping[str, str]


class _Command(Process, total=False):
    stdin: str | bytes
    encoding: Literal["text", "base64"]
    """Of `stdin`, if that is text, and of the output in the reply."""
    merge_stderr: bool
    timeout_s: float | None
    """Then it is killed, with all that it started. None is no limit."""


class Exec(_Command, total=False):
    max_output_bytes: int


class Size(TypedDict, total=False):
    cols: int
    rows: int


class Start(_Command, total=False):
    session: str
    keep_stdin: bool
    """Leave stdin open for `write`."""
    keep_awake: bool
    pty: Size
    tag: str


class Attach(Size, total=False):
    create: bool
    """Whether to start a shell if the terminal has none."""
    wake: bool
    """With False, a suspended workspace sleeps on until a key is written."""


class NewShare(TypedDict, total=False):
    writable: bool
    expires_in_s: int


class Read(AsUser, total=False):
    offset: int
    length: int


class Write(AsUser, total=False):
    mode: str | None
    """In octal, such as `755`."""
    offset: int
    append: bool


class NewFolder(AsUser, total=False):
    mode: str
    exist_ok: bool


class FileChange(AsUser, total=False):
    mode: str
    owner: str
    group: str
    size_bytes: int
    modified_at: datetime
    accessed_at: datetime


class Excluding(AsUser, total=False):
    exclude: Sequence[str]
    """Globs of what to pass over."""


class Find(Excluding, total=False):
    limit: int
    timeout_s: float


class Pattern(AsUser, total=False):
    regex: bool
    ignore_case: bool
    timeout_s: float


class Grep(Find, Pattern, total=False):
    include: Sequence[str]


class Git(AsUser, total=False):
    timeout_s: float


class _GitRemote(Git, total=False):
    username: str
    password: str
    """Or a token. It is lent to git for this call only."""
    branch: str


class Clone(_GitRemote, total=False):
    commit: str
    depth: int
    submodules: bool


class Init(Git, total=False):
    branch: str
    bare: bool


class Diff(Git, total=False):
    base: str
    staged: bool
    untracked: bool
    files: Sequence[str]


class Log(Git, total=False):
    ref: str
    limit: int


class NewBranch(Git, total=False):
    start: str
    checkout: bool


class NewCommit(Git, total=False):
    all: bool
    """Stage every change first, new files too."""
    allow_empty: bool
    author_name: str
    author_email: str


class Push(_GitRemote, total=False):
    remote: str
    force: bool


class Pull(_GitRemote, total=False):
    remote: str
    strategy: Literal["ff-only", "merge", "rebase"]


class Cell(TypedDict, total=False):
    language: str
    """`python`, `bash`, `javascript`, `typescript`, or another installed kernel."""
    context: str
    env: Mapping[str, str]
    timeout_s: float | None


class NewContext(Process, total=False):
    name: str
    language: str


class NewSnapshot(TypedDict, total=False):
    memory: bool
    """False makes a workspace's snapshot disk-only."""
    labels: Mapping[str, str]


class Schedule(TypedDict, total=False):
    every_s: Required[int]
    keep: int


class _VolumeSettings(TypedDict, total=False):
    name: str
    size_gib: int
    labels: Mapping[str, str]
    snapshot_schedule: Schedule | None


class NewVolume(_VolumeSettings, total=False):
    snapshot: str
    runtime: str


class VolumeChange(_VolumeSettings, total=False):
    restart: bool
    """Whether growing it may restart the workspace that has it."""


class AttachVolume(TypedDict, total=False):
    path: str
    """By default /data."""
    read_only: bool
    restart: bool
    """Whether the workspace may restart, if its runtime needs that."""


class Copy(TypedDict, total=False):
    source: Required[str]
    target: Required[str]
    owner: str
    mode: str


class Step(TypedDict, total=False):
    apt: Sequence[str]
    pip: Sequence[str]
    run: str
    copy: Copy
    env: Mapping[str, str]
    workdir: str
    user: str


class RegistryLogin(TypedDict, total=False):
    registry: str
    username: Required[str]
    password: Required[str]


class NewImage(TypedDict, total=False):
    reference: str
    """An image in a registry, by tag or digest."""
    dockerfile: str
    """The text of a Dockerfile."""
    steps: Sequence[Step]
    base: str
    """What `steps` start from."""
    files: Mapping[str, str]
    """Text files to add to the context."""
    args: Mapping[str, str]
    target: str
    no_cache: bool
    credentials: Sequence[RegistryLogin]
    insecure: bool
    network: Network
    runtime: str
    cpu: int
    memory_mib: int
    timeout_s: int
    shared: bool
    labels: Mapping[str, str]
