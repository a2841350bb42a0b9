"""Looking at files, arranging them and searching them."""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from workspaces.agent import calls
from workspaces.agent.files import schemas
from workspaces.agent.files.schemas import Entry
from workspaces.agent.guests import Guest, Interrupted
from workspaces.agent.replies import R, Reply, checked

_TIMEOUT_S = 660
"""Longer than any search may take."""


def arguments(wanted: BaseModel) -> dict[str, Any]:
    """Convert a request to the agent's form, in which modes and times are numbers."""
    given = wanted.model_dump(exclude_none=True)
    if "mode" in given:
        given["mode"] = int(given["mode"], 8)
    return {name: value.timestamp() if isinstance(value, datetime) else value for name, value in given.items()}


async def _ask(guest: Guest, op: str, wanted: BaseModel, shape: type[R], **more: Any) -> R:
    return checked(shape, await guest.call(f"files.{op}", arguments(wanted) | more, timeout_s=_TIMEOUT_S))


async def _do(guest: Guest, op: str, wanted: BaseModel, shape: type[R]) -> R:
    return checked(shape, await calls.call_once(guest, f"files.{op}", arguments(wanted)))


async def stat(guest: Guest, wanted: schemas.StatIn) -> Entry:
    return await _ask(guest, "stat", wanted, Entry)


async def list_folder(guest: Guest, wanted: schemas.ListIn) -> schemas.Listing:
    return await _ask(guest, "list", wanted, schemas.Listing, after=wanted.cursor)


async def make_folder(guest: Guest, wanted: schemas.FolderIn) -> Entry:
    return await _do(guest, "mkdir", wanted, Entry)


async def move(guest: Guest, wanted: schemas.MoveIn) -> Entry:
    return await _do(guest, "move", wanted, Entry)


async def link(guest: Guest, wanted: schemas.LinkIn) -> Entry:
    return await _do(guest, "link", wanted, Entry)


async def change(guest: Guest, wanted: schemas.ChangeIn) -> Entry:
    return await _ask(guest, "change", wanted, Entry)


async def remove(guest: Guest, wanted: schemas.RemoveIn) -> None:
    await _do(guest, "remove", wanted, Reply)


async def find(guest: Guest, wanted: schemas.FindIn) -> schemas.Found:
    return await _ask(guest, "find", wanted, schemas.Found)


async def grep(guest: Guest, wanted: schemas.GrepIn) -> schemas.Matches:
    return await _ask(guest, "grep", wanted, schemas.Matches)


async def replace(guest: Guest, wanted: schemas.ReplaceIn) -> schemas.Replaced:
    return await _do(guest, "replace", wanted, schemas.Replaced)


async def watch(guest: Guest, wanted: schemas.WatchIn) -> AsyncGenerator[schemas.FileEvent, None]:
    """Yield `started`, and then a folder's changes until the folder is removed.

    A watch lets the workspace sleep, and yields `missed` once it runs again.
    """
    opening = "started"
    while True:
        try:
            async with guest.open("files.watch", arguments(wanted)) as stream:
                yield checked(schemas.FileEvent, await anext(stream, None)).model_copy(update={"type": opening})
                opening = "missed"
                async for item in stream:
                    yield checked(schemas.FileEvent, item)
                return
        except Interrupted:
            await guest.reconnect(wake=opening == "started")
