"""Calls to a guest that are not safe to repeat. A suspend can interrupt any of them."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from guest.wire import Message
from machines.relay.client import Stream
from workspaces.agent.guests import Guest


@asynccontextmanager
async def open_with_retry(guest: Guest, op: str, args: Message) -> AsyncIterator[tuple[Stream, bytes | Message | None]]:
    """Open a stream, retrying until its first item comes, and yield both.

    Use this for an operation that changes nothing until it has sent that item.
    """

    async def attempt() -> tuple[Stream, bytes | Message | None]:
        async with AsyncExitStack() as tentative:
            stream = await tentative.enter_async_context(guest.open(op, args))
            first = await anext(stream, None)
            kept.push_async_exit(tentative.pop_all())
        return stream, first

    async with AsyncExitStack() as kept:
        yield await guest.retrying(attempt)


@asynccontextmanager
async def open_once(guest: Guest, op: str, args: Message) -> AsyncIterator[Stream]:
    """Open a stream without retrying, after a harmless call that is retried.

    That call waits out a suspend that has just begun, and puts off the next one.
    """
    await guest.call("files.stat", {"path": "/"})
    async with guest.open(op, args) as stream:
        yield stream


async def call_once(guest: Guest, op: str, args: Message) -> Message:
    async with open_once(guest, op, args) as stream:
        await stream.end()
        return await stream.result()
