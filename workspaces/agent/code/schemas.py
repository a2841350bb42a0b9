"""The shapes of requests to the interpreter, and of its answers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue, RootModel

from common.api import Input
from workspaces.agent.fields import Environment, Name, Path, Timeout, User
from workspaces.agent.replies import Reply

Language = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9_.+#-]{1,100}$", description="python, bash, javascript, typescript, or another kernel"),
]
Bundle = Annotated[dict[str, JsonValue], Field(description="One value in several forms, by MIME type")]


class CodeIn(Input):
    code: str = Field(max_length=1_000_000)
    language: Language = "python"
    context: Name | None = Field(None, description="By default the language's own, which is made on first use")
    env: Environment = Field({}, description="For this cell only")
    timeout_s: Timeout | None = Field(300, description="Then the code is interrupted; null for no limit")


class ContextIn(Input):
    name: Name | None = None
    language: Language = "python"
    cwd: Path | None = None
    env: Environment = {}
    user: User | None = None


class Context(Reply):
    name: str
    language: str
    cwd: str
    busy: bool
    created_at: datetime


class Contexts(Reply):
    items: list[Context]
    next_cursor: None = None


class CodeError(Reply):
    name: str
    value: str
    traceback: str


class Outcome(Reply):
    reason: Literal["finished", "timeout", "interrupted", "oom", "kernel_died"]
    duration_s: float
    state_lost: bool = Field(description="The kernel ended, so the next cell starts without variables")
    restarted: bool = Field(description="This cell was the first in a new kernel, after the last one had ended")


class CodeResult(Outcome):
    stdout: str
    stderr: str
    results: list[Bundle]
    error: CodeError | None
    execution_count: int | None
    truncated: bool


class Started(Reply):
    type: Literal["started"] = "started"


class Printed(Reply):
    type: Literal["stdout", "stderr"]
    text: str


class Shown(Reply):
    type: Literal["result"]
    data: Bundle
    main: bool = Field(description="The value of the last expression, not something displayed")


class Raised(CodeError):
    type: Literal["exception"]


class Counted(Reply):
    type: Literal["count"]
    execution_count: int


class Truncated(Reply):
    type: Literal["truncated"]


class Ended(Outcome):
    type: Literal["end"] = "end"


KernelEvent = Printed | Shown | Raised | Counted | Truncated
CodeEvent = Started | KernelEvent | Ended


KernelLine = RootModel[Annotated[KernelEvent, Field(discriminator="type")]]
