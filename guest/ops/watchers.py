"""Watches that gather their events until someone asks for them, for clients that poll."""

import asyncio
import os

from guest import tasks, users
from guest.filesystem.inotify import Event, Watcher
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message

MAX_WATCHERS = 64
MAX_EVENTS = 2000


class EventBuffer:
    def __init__(self, watcher: Watcher, user: users.User) -> None:
        self._watcher, self._user = watcher, user
        self._events: list[Event] = []
        self._turn = asyncio.Lock()
        self._task = tasks.background(self._keep_up())

    async def take(self) -> list[Event]:
        """Hand over all events up to now, so that a poll straight after a write sees that write."""
        while await self._gather():
            pass
        taken, self._events = self._events, []
        return taken

    async def close(self) -> None:
        async with self._turn:
            self._watcher.ended = True
            self._task.cancel()
            await asyncio.wait([self._task])
            self._watcher.close()

    async def _keep_up(self) -> None:
        """Read events as they come, since new folders must be watched as they appear.

        Once the list is full, the kernel's own queue takes over.
        """
        while not self._watcher.ended:
            await tasks.readable(self._watcher.descriptor)
            if not await asyncio.shield(self._gather()) and len(self._events) >= MAX_EVENTS:
                await asyncio.sleep(1)

    async def _gather(self) -> bool:
        async with self._turn:
            if self._watcher.ended or len(self._events) >= MAX_EVENTS:
                return False
            found = await users.run_as(self._user, self._watcher.read)
            self._events += found
            return bool(found)


_buffers: dict[str, EventBuffer] = {}


@operation("watchers.create", counts="use")
async def create(stream: Stream, path: str, user: str | None = None, recursive: bool = False) -> Message:
    if len(_buffers) >= MAX_WATCHERS:
        raise Refusal("limit", f"A workspace holds at most {MAX_WATCHERS} watchers. Remove one.")
    account = users.lookup(user)
    watcher = Watcher(users.resolve(path, account).rstrip("/") or "/", recursive, ())
    try:
        await users.run_as(account, watcher.start)
    except BaseException:
        watcher.close()
        raise
    _buffers[name := os.urandom(8).hex()] = EventBuffer(watcher, account)
    return {"id": name}


@operation("watchers.take", counts="nothing")
async def take(stream: Stream, id: str) -> Message:
    return {"items": await _find(id).take()}


@operation("watchers.remove", counts="use")
async def remove(stream: Stream, id: str) -> None:
    buffer = _find(id)
    del _buffers[id]
    await asyncio.shield(buffer.close())


def _find(name: str) -> EventBuffer:
    if name not in _buffers:
        raise Refusal("ESRCH", "The workspace has no such watcher. A restart forgets them all.")
    return _buffers[name]
