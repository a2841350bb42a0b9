"""Pipes a guest's command or port, byte for byte, to an SSH channel or a WebSocket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal, NoReturn, Protocol

from common.racing import first
from guest.wire import Message
from machines.errors import MachineError
from machines.relay.client import Stream
from workspaces.agent import calls
from workspaces.agent.commands import history
from workspaces.agent.commands.schemas import Channel, Command
from workspaces.agent.guests import Guest
from workspaces.agent.replies import Reply, checked, only_bytes


class Peer(Protocol):
    def __aiter__(self) -> AsyncIterator[bytes | Message]:
        """Yield the peer's input until it ends, with notes such as `{"signal"}` or `{"cols", "rows"}` in between."""

    async def write(self, data: bytes, channel: Channel = "stdout") -> None: ...

    async def end(self) -> None:
        """Tell the peer that nothing more will be written."""


class _StreamSwitch(Reply):
    stream: Literal["stdout", "stderr"]


async def run(guest: Guest, spec: Message, peer: Peer) -> Command:
    """Run a command with its streams piped to the peer, at the peer's pace. Cancelling this hangs the command up."""
    async with calls.open_once(guest, "commands.pipe", spec) as stream:
        history.note_started(guest, checked(Command, await anext(stream, None)))

        async def pass_output() -> Command:
            channel: Channel = "stdout"
            async for item in stream:
                if isinstance(item, bytes):
                    await peer.write(item, channel)
                else:
                    channel = checked(_StreamSwitch, item).stream
            return history.note_seen(guest, checked(Command, await stream.result()))

        return await first(pass_output(), _pass_input(peer, stream))


def connect(guest: Guest, target: Message) -> AbstractAsyncContextManager[tuple[Stream, object]]:
    """Open a stream to the `port` and `host`, or to the Unix socket at `path`, in the guest."""
    return calls.open_with_retry(guest, "ports.dial_socket" if "path" in target else "ports.dial", target)


async def forward(stream: Stream, peer: Peer) -> None:
    """Copy bytes between a connected stream and the peer, until both directions have ended."""

    async def pass_output() -> None:
        async for data in only_bytes(stream):
            await peer.write(data)
        await peer.end()
        await stream.result()

    await first(pass_output(), _pass_input(peer, stream))


async def _pass_input(peer: Peer, stream: Stream) -> NoReturn:
    with suppress(MachineError):  # the output's side reports it, after what came before
        async for item in peer:
            await (stream.send(item) if isinstance(item, bytes) else stream.note(item))
        await stream.end()
    while True:
        await asyncio.Event().wait()
