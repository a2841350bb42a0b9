"""Watches for clients that poll. The events wait in the guest, so they outlast the web process."""

from workspaces.agent import calls
from workspaces.agent.files.entries import arguments
from workspaces.agent.files.schemas import FileEvent, FileEvents, WatchIn
from workspaces.agent.guests import Guest
from workspaces.agent.replies import Reply, checked


class _Made(Reply):
    id: str


async def create(guest: Guest, wanted: WatchIn) -> str:
    return checked(_Made, await calls.call_once(guest, "watchers.create", arguments(wanted))).id


async def take(guest: Guest, id: str) -> list[FileEvent]:
    """Return the events since the last call."""
    return checked(FileEvents, await guest.call("watchers.take", {"id": id})).items


async def remove(guest: Guest, id: str) -> None:
    await guest.call("watchers.remove", {"id": id})
