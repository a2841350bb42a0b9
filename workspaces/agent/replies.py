"""Validates a guest's replies, which are untrusted, before anything else sees them."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from common.errors import Unavailable


class Reply(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, json_schema_serialization_defaults_required=True)


R = TypeVar("R", bound=BaseModel)


def malformed_reply() -> Unavailable:
    return Unavailable(
        "The workspace's agent sent a reply that makes no sense. Stop and start the workspace.", code="agent_failed"
    )


def checked(shape: type[R], message: Any) -> R:
    try:
        return shape.model_validate(message)
    except ValidationError:
        raise malformed_reply() from None


async def only_bytes(items: AsyncIterable[Any]) -> AsyncIterator[bytes]:
    async for item in items:
        if not isinstance(item, bytes):
            raise malformed_reply()
        yield item
