"""What a tool is: a model of its arguments, whose docstring describes it and whose `run` does it."""

import inspect
from typing import Annotated, ClassVar

from mcp import types
from pydantic import Field
from pydantic.alias_generators import to_snake

from accounts.callers import Caller
from accounts.scopes import Scope
from common.api import Input

Content = types.TextContent | types.ImageContent
Answer = str | dict | list[Content]

WorkspaceName = Annotated[str, Field(min_length=1, max_length=200, description="The workspace's name or id")]

MAX_TEXT_CHARACTERS = 40_000
"""Of one answer, since it goes into a model's context."""


class Tool(Input):
    scope: ClassVar[Scope] = "use"
    read_only: ClassVar[bool] = False
    destructive: ClassVar[bool] = False

    async def run(self, caller: Caller) -> Answer:
        raise NotImplementedError

    @classmethod
    def described(cls) -> types.Tool:
        schema = cls.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            del part["title"]
        return types.Tool(
            name=to_snake(cls.__name__),
            description=" ".join(inspect.cleandoc(schema.pop("description")).split()),
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=cls.read_only, destructive_hint=cls.destructive),
        )


def text(words: str) -> types.TextContent:
    """Wrap text for an answer, keeping only both ends of a long one."""
    if (dropped := len(words) - MAX_TEXT_CHARACTERS) > 0:
        half = MAX_TEXT_CHARACTERS // 2
        words = f"{words[:half]}\n[... {dropped} characters dropped ...]\n{words[-half:]}"
    return types.TextContent(type="text", text=words)
