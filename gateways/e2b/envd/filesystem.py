"""The service `filesystem.Filesystem`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from common.errors import Invalid, NotFound, RoostError, TooLarge
from gateways.conventions import Body, Json
from gateways.e2b.envd import rpc
from gateways.e2b.envd.rpc import Call
from workspaces.agent.files import entries, schemas, watchers
from workspaces.agent.files.schemas import Entry, FileEvent
from workspaces.agent.guests import Guest

MAX_LISTED = 100_000
METADATA_PREFIX = "e2b."
_WITH_ENTRIES = "+"
"""Ends the id of a watcher whose events are to carry entries."""


class PathRequest(Body):
    path: str = ""


class ListDir(PathRequest):
    depth: int = 1


class Move(Body):
    source: str
    destination: str


class Watch(PathRequest):
    recursive: bool = False
    include_entry: bool = False


class Watcher(Body):
    watcher_id: str


def metadata_of(entry: Entry) -> dict[str, str]:
    ours = (name for name in entry.attributes if name.startswith(METADATA_PREFIX))
    return {name.removeprefix(METADATA_PREFIX): entry.attributes[name] for name in ours}


def describe(entry: Entry) -> Json:
    kind = entry.target_type or entry.type  # a link passes for what it leads to
    return {
        **entry.model_dump(include={"name", "path", "permissions", "owner", "group"}),
        "type": "FILE_TYPE_FILE" if kind == "other" else f"FILE_TYPE_{kind.upper()}",
        "size": str(entry.size_bytes),
        "mode": int(entry.mode, 8) & 0o777,
        "modifiedTime": entry.modified_at.isoformat().replace("+00:00", "Z"),
        "symlinkTarget": entry.real_path or entry.target,
        "metadata": metadata_of(entry),
    }


async def list_all(guest: Guest, wanted: schemas.ListIn) -> list[Entry]:
    """Gather every page of a listing, since E2B's protocol has no pages."""
    found: list[Entry] = []
    while len(found) < MAX_LISTED:
        listing = await entries.list_folder(guest, wanted)
        found += listing.items
        if not (listing.next_cursor and listing.items):
            return found
        wanted = wanted.model_copy(update={"cursor": listing.next_cursor})
    raise TooLarge(f"A listing holds at most {MAX_LISTED} entries. Ask for less depth.")


@rpc.unary("filesystem.Filesystem/Stat", PathRequest)
async def stat(call: Call, wanted: PathRequest) -> Json:
    return {"entry": describe(await entries.stat(call.guest, schemas.StatIn(path=wanted.path or ".", user=call.user)))}


@rpc.unary("filesystem.Filesystem/ListDir", ListDir)
async def list_folder(call: Call, wanted: ListDir) -> Json:
    asked = schemas.ListIn(path=wanted.path or ".", user=call.user, depth=min(wanted.depth, 256) or 1)
    return {"entries": [describe(entry) for entry in await list_all(call.guest, asked)]}


@rpc.unary("filesystem.Filesystem/MakeDir", PathRequest)
async def make_folder(call: Call, wanted: PathRequest) -> Json:
    try:
        made = await entries.make_folder(call.guest, schemas.FolderIn(path=wanted.path, user=call.user, exist_ok=False))
    except RoostError as error:
        if error.code == "already_exists":
            there = await entries.stat(call.guest, schemas.StatIn(path=wanted.path, user=call.user, follow=True))
            if there.type != "directory":
                raise Invalid(f"{there.path} exists, and is not a folder.") from None
        raise
    return {"entry": describe(made)}


@rpc.unary("filesystem.Filesystem/Move", Move)
async def move(call: Call, wanted: Move) -> Json:
    asked = schemas.MoveIn(path=wanted.source, destination=wanted.destination, user=call.user, overwrite=True)
    return {"entry": describe(await entries.move(call.guest, asked))}


@rpc.unary("filesystem.Filesystem/Remove", PathRequest)
async def remove(call: Call, wanted: PathRequest) -> None:
    with suppress(NotFound):
        await entries.remove(call.guest, schemas.RemoveIn(path=wanted.path, user=call.user, recursive=True))


@rpc.server_streaming("filesystem.Filesystem/WatchDir", Watch, {"keepalive": {}})
async def watch(call: Call, wanted: Watch) -> AsyncGenerator[Json, None]:
    async with aclosing(entries.watch(call.guest, _watched(call, wanted))) as events:
        async for event in events:
            if event.type == "started":
                yield {"start": {}}
            elif event.type != "missed":
                yield {"filesystem": await _event(call, event, wanted.include_entry)}


@rpc.unary("filesystem.Filesystem/CreateWatcher", Watch)
async def create_watcher(call: Call, wanted: Watch) -> Json:
    return {
        "watcherId": await watchers.create(call.guest, _watched(call, wanted)) + _WITH_ENTRIES * wanted.include_entry
    }


@rpc.unary("filesystem.Filesystem/GetWatcherEvents", Watcher)
async def take_events(call: Call, wanted: Watcher) -> Json:
    events = await watchers.take(call.guest, wanted.watcher_id.removesuffix(_WITH_ENTRIES))
    with_entry = wanted.watcher_id.endswith(_WITH_ENTRIES)
    return {"events": [await _event(call, event, with_entry) for event in events if event.type != "missed"]}


@rpc.unary("filesystem.Filesystem/RemoveWatcher", Watcher)
async def remove_watcher(call: Call, wanted: Watcher) -> None:
    await watchers.remove(call.guest, wanted.watcher_id.removesuffix(_WITH_ENTRIES))


def _watched(call: Call, wanted: Watch) -> schemas.WatchIn:
    return schemas.WatchIn(path=wanted.path or ".", user=call.user, recursive=wanted.recursive)


async def _event(call: Call, event: FileEvent, with_entry: bool) -> Json:
    shown: Json = {"name": event.name or ".", "type": f"EVENT_TYPE_{event.type.upper()}"}
    if with_entry and event.type not in ("remove", "rename"):
        with suppress(NotFound, Invalid):
            shown["entry"] = describe(await entries.stat(call.guest, schemas.StatIn(path=event.path, user=call.user)))
    return shown
