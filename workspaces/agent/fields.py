"""Fields that requests about commands, files, git and code have in common."""

from typing import Annotated

from pydantic import Field

MAX_TIMEOUT_S = 7 * 24 * 3600

Path = Annotated[
    str,
    Field(min_length=1, max_length=4096, description="Absolute, or from `~`, or from the workspace's working folder"),
]
User = Annotated[str, Field(min_length=1, max_length=100, description="A name or number; by default the workspace's")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$")]
Environment = Annotated[
    dict[Annotated[str, Field(pattern=r"^[^=]+$", max_length=256)], Annotated[str, Field(max_length=100_000)]],
    Field(max_length=500),
]
Timeout = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_S)]
Position = Annotated[int, Field(ge=0, le=2**50)]
