"""Looking at files, arranging them and searching them."""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from workspaces.files import schemas
from workspaces.files.schemas import Entry
from workspaces.guests import Guest
from workspaces.replies import R, checked

_SLOW_S = 3600
"""For work that grows with the size of a folder."""


def arguments(wanted: BaseModel) -> dict[str, Any]:
    """A request as the agent takes it: modes and times are numbers."""
    given = wanted.model_dump(exclude_none=True)
    if "mode" in given:
        given["mode"] = int(given["mode"], 8)
    return {name: value.timestamp() if isinstance(value, datetime) else value for name, value in given.items()}


async def _ask(guest: Guest, op: str, wanted: BaseModel, shape: type[R], **more: Any) -> R:
    return checked(shape, await guest.call(f"files.{op}", arguments(wanted) | more, timeout_s=_SLOW_S))


async def stat(guest: Guest, wanted: schemas.StatIn) -> Entry:
    return await _ask(guest, "stat", wanted, Entry)


async def list_folder(guest: Guest, wanted: schemas.ListIn) -> schemas.Listing:
    return await _ask(guest, "list", wanted, schemas.Listing, after=wanted.cursor)


async def make_folder(guest: Guest, wanted: schemas.FolderIn) -> Entry:
    return await _ask(guest, "mkdir", wanted, Entry)


async def move(guest: Guest, wanted: schemas.MoveIn) -> Entry:
    return await _ask(guest, "move", wanted, Entry)


async def link(guest: Guest, wanted: schemas.LinkIn) -> Entry:
    return await _ask(guest, "link", wanted, Entry)


async def change(guest: Guest, wanted: schemas.ChangeIn) -> Entry:
    return await _ask(guest, "change", wanted, Entry)


async def remove(guest: Guest, wanted: schemas.RemoveIn) -> None:
    await guest.call("files.remove", arguments(wanted), timeout_s=_SLOW_S)


async def find(guest: Guest, wanted: schemas.FindIn) -> schemas.Found:
    return await _ask(guest, "find", wanted, schemas.Found)


async def grep(guest: Guest, wanted: schemas.GrepIn) -> schemas.Matches:
    return await _ask(guest, "grep", wanted, schemas.Matches)


async def replace(guest: Guest, wanted: schemas.ReplaceIn) -> schemas.Replaced:
    return await _ask(guest, "replace", wanted, schemas.Replaced)


async def watch(guest: Guest, wanted: schemas.WatchIn) -> AsyncGenerator[schemas.FileEvent, None]:
    """Begins with `started`, and ends when the folder goes. It does not keep the workspace awake."""
    async with guest.open("files.watch", arguments(wanted)) as stream:
        async for item in stream:
            yield checked(schemas.FileEvent, item)
