"""The shapes of requests about commands, and of their answers."""

import base64
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from common.api import Input
from workspaces.agent.fields import Environment, Name, Path, Position, Timeout, User
from workspaces.agent.replies import Reply

Encoding = Literal["text", "base64"]
Channel = Literal["stdout", "stderr"]
Shown = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
"""Text from the guest that goes into the database."""
Stdin = Annotated[str, Field(max_length=2_000_000)]
OutputCap = Annotated[int, Field(ge=0, le=2**20, description="For each stream. Past it, both ends are kept")]


class Encoded(Input):
    encoding: Encoding = Field("text", description="Of stdin and output. Text is UTF-8, with U+FFFD for other bytes")


class StdinIn(Encoded):
    stdin: Stdin = ""

    @property
    def stdin_bytes(self) -> bytes:
        return base64.b64decode(self.stdin, validate=True) if self.encoding == "base64" else self.stdin.encode()

    @model_validator(mode="after")
    def _decodable(self) -> Self:
        if self.encoding == "base64":
            try:
                _ = self.stdin_bytes
            except ValueError:
                raise ValueError("stdin is not base64") from None
        return self


class Size(Input):
    cols: int = Field(80, ge=1, le=1000)
    rows: int = Field(24, ge=1, le=1000)


class CommandIn(StdinIn):
    command: (
        Annotated[str, Field(min_length=1, max_length=1_000_000)]
        | Annotated[list[str], Field(min_length=1, max_length=10_000)]
    ) = Field(description="A line for the shell, or a program and its arguments")
    cwd: Path | None = None
    env: Environment = {}
    user: User | None = None
    merge_stderr: bool = Field(False, description="Send stderr to stdout, which keeps their order")


class ExecIn(CommandIn):
    timeout_s: Timeout | None = Field(600, description="Then it is killed, with all that it started; null for no limit")
    max_output_bytes: OutputCap = 100_000


class StartIn(CommandIn):
    timeout_s: Timeout | None = None
    session: Name | None = Field(None, description="Run in this lasting shell")
    keep_stdin: bool = Field(False, description="Leave stdin open, for more input later")
    keep_awake: bool = Field(True, description="Hold off the idle timer while it runs")
    pty: Size | None = Field(None, description="Run on a terminal of this size")
    tag: Name | None = None


class InputIn(StdinIn):
    close: bool = False


class SignalIn(Input):
    signal: Annotated[str, Field(max_length=20)] | Annotated[int, Field(ge=1, le=64)] = "TERM"
    descendants: bool = Field(False, description="Also those that left its process group. KILL always does")


class WaitIn(Encoded):
    wait_s: float = Field(60, ge=0, le=3600, description="After this long, answer even if it still runs")
    max_output_bytes: OutputCap = 100_000


class OutputIn(Input):
    stream: Channel = "stdout"
    offset: Position = 0
    limit_bytes: int = Field(2**20, ge=1, le=2 * 2**20)


class FollowIn(Encoded):
    stdout_offset: int = Field(0, ge=-1, le=2**50, description="-1 is from now")
    stderr_offset: int = Field(0, ge=-1, le=2**50)


class SessionIn(Input):
    name: Name
    cwd: Path | None = None
    env: Environment = {}
    user: User | None = None


class Command(Reply):
    id: Shown = Field(max_length=256)
    pid: int | None
    tag: str | None
    command: Shown = Field(description="Its first 1,000 characters")
    cwd: str | None
    user: Shown
    session: Shown | None
    pty: bool
    running: bool
    exit_code: int | None = Field(ge=0, le=255, description="124 after a timeout, and 128 + n after signal n")
    signal: int | None
    reason: Literal["exited", "timeout", "oom", "signal"] | None
    message: str = Field(description="Explains an ending that is not a plain exit")
    shell_restarted: bool = Field(description="The session's shell ended, and its variables are gone")
    started_at: datetime
    ended_at: datetime | None
    stdout_bytes: int
    stderr_bytes: int
    label: Annotated[dict[str, JsonValue] | None, SkipJsonSchema()] = Field(None, exclude=True)
    """What a gateway gave `start` to keep with it."""


class Summarised(Command):
    truncated: bool
    stdout_dropped_bytes: int
    stderr_dropped_bytes: int


class Result(Summarised):
    """A command with its output in bytes. When a stream is cut, `stdout` is its start and `stdout_tail` its end."""

    stdout: bytes
    stdout_tail: bytes
    stderr: bytes
    stderr_tail: bytes


class ExecResult(Summarised):
    stdout: str
    stderr: str
    duration_s: float | None


class Commands(Reply):
    items: list[Command]
    next_cursor: None = None


class OutputPage(Reply):
    data: bytes
    offset: int
    next_offset: int
    total_bytes: int
    running: bool


class CommandEvent(Command):
    type: Literal["started", "end"]


class OutputEvent(Reply):
    type: Channel
    data: str
    offset: int = Field(description="Past the last event's `next_offset` only if output is no longer kept")
    next_offset: int


class Session(Reply):
    name: str
    pid: int | None
    user: str
    cwd: str | None
    busy: bool
    created_at: datetime


class Sessions(Reply):
    items: list[Session]
    next_cursor: None = None
