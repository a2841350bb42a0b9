"""What may cross a terminal's socket, from the client and from the guest. docs/reference/terminals.md describes it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, RootModel

from common.api import Input
from workspaces.agent.fields import Position
from workspaces.agent.replies import Reply

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
MAX_CELLS = 1000

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Cells = Annotated[int, Field(ge=1, le=MAX_CELLS)]
Shell = Annotated[str, Field(pattern=r"^[0-9a-z-]{0,64}$")]
Offset = Annotated[int, Field(ge=-(2**30), le=2**50)]  # negative where a replay is longer than the output so far


class Options(BaseModel):
    """The socket's query string, and the name in its path."""

    name: Name
    cols: Cells | None = None
    rows: Cells | None = None
    create: bool = True
    wake: bool = True
    wait: bool = False
    ack: bool = True
    shell: Shell = ""
    offset: Offset | None = None


class Resize(Input):
    type: Literal["resize"]
    cols: Cells
    rows: Cells


class Ack(Input):
    type: Literal["ack"]
    bytes: Position


class Ping(Input):
    type: Literal["ping"]


class FromClient(RootModel[Any]):
    root: Resize | Ack | Ping = Field(discriminator="type")


class Size(Reply):
    type: Literal["size"]
    cols: Cells
    rows: Cells


class Attached(Reply):
    type: Literal["attached"]
    cols: Cells
    rows: Cells
    shell: Shell
    offset: Offset
    replay_bytes: Position
    resumed: bool

    @property
    def shell_id(self) -> str:
        """The same for as long as the terminal lives, and for no other terminal."""
        return self.shell.partition("-")[0]


class FromGuest(RootModel[Any]):
    root: Attached | Size = Field(discriminator="type")


class Exit(Reply):
    exit_code: int = Field(ge=0, le=255)


class Terminal(Reply):
    name: str = Field(max_length=256)
    pid: int
    cols: Cells
    rows: Cells
    viewers: int
    user: str = Field(max_length=256)


class Terminals(Reply):
    items: list[Terminal] = Field(max_length=100)
