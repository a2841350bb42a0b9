"""Starting commands, and acting on those that have been started."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from pydantic import NonNegativeInt

from common.errors import Conflict, RoostError, Unavailable
from guest.wire import Message
from machines.relay.client import TIMEOUT_S
from workspaces.agent import calls, idempotency
from workspaces.agent.commands import history, schemas
from workspaces.agent.commands.schemas import Channel, Command, Result
from workspaces.agent.guests import Guest, Interrupted
from workspaces.agent.replies import Reply, checked, malformed_reply


@dataclass(frozen=True)
class Output:
    stream: Channel
    offset: int
    data: bytes


class _Position(Reply):
    stream: Channel
    offset: NonNegativeInt


def _spec(wanted: schemas.CommandIn) -> Message:
    return wanted.model_dump() | {"stdin": wanted.stdin_bytes}


def _seen(guest: Guest, message: object) -> Command:
    return history.note_seen(guest, checked(Command, message))


async def run(guest: Guest, wanted: schemas.ExecIn, key: str | None = None, session: str | None = None) -> Result:
    """Start a command and wait for its end, in one round trip. With the same key again, wait for the first one."""
    once, request, started = idempotency.Once(guest, "command", key), _spec(wanted) | {"session": session}, False
    try:
        while True:
            try:
                async with once.open("commands.wait" if started else "commands.run", request) as stream:
                    async for item in stream:  # only a command that takes a while says that it has started
                        history.note_started(guest, checked(Command, item))
                        started = True
                    return history.note_started(guest, checked(Result, await stream.result()))
            except Interrupted:
                async with asyncio.timeout(wanted.timeout_s if started else None):
                    await guest.reconnect(wake=not started)
    except TimeoutError:
        message = "The workspace was suspended while the command ran. Wait for the command by its id, which wakes it."
        raise Conflict(message, code="workspace_suspended", command_id=once.id) from None
    except RoostError as error:
        if not started:
            raise
        if error.code == "unknown_command":
            message = "The workspace booted again while the command ran, so its outcome is not known."
            raise Unavailable(message, code="lost", command_id=once.id) from None
        error.details["command_id"] = once.id
        raise


async def start(guest: Guest, wanted: schemas.StartIn, key: str | None = None, label: Message | None = None) -> Command:
    async def attempt() -> Message:
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                once.open("commands.start", request) as stream,
            ):
                return await stream.result()
        except TimeoutError:
            raise Interrupted(f"The workspace did not answer within {TIMEOUT_S} s.", retry_after_s=1) from None

    once, request = idempotency.Once(guest, "command", key), _spec(wanted) | {"label": label}
    return history.note_started(guest, checked(Command, await guest.retrying(attempt)))


async def get(guest: Guest, id: str) -> Command:
    return _seen(guest, await guest.call("commands.get", {"id": id}))


async def find(guest: Guest, *, pid: int | None = None, tag: str | None = None) -> Command:
    """The latest command with that pid or tag."""
    return _seen(guest, await guest.call("commands.get", {"pid": pid, "tag": tag}))


async def list_all(guest: Guest, session: str | None = None) -> list[Command]:
    return checked(schemas.Commands, await guest.call("commands.list", {"session": session})).items


async def wait(guest: Guest, id: str, wanted: schemas.WaitIn) -> Result:
    request = wanted.model_dump() | {"id": id}
    result = checked(Result, await guest.call("commands.wait", request, timeout_s=wanted.wait_s + 60))
    return history.note_seen(guest, result)


async def output(guest: Guest, id: str, wanted: schemas.OutputIn) -> schemas.OutputPage:
    return checked(schemas.OutputPage, await guest.call("commands.output", wanted.model_dump() | {"id": id}))


async def follow(
    guest: Guest, id: str, stdout_offset: int = 0, stderr_offset: int = 0
) -> AsyncGenerator[Command | Output, None]:
    """Yield the command as it stands, its output, and the command once it has ended. This goes on after a suspend."""
    command = await get(guest, id)
    offsets = {
        "stdout": command.stdout_bytes if stdout_offset < 0 else stdout_offset,
        "stderr": command.stderr_bytes if stderr_offset < 0 else stderr_offset,
    }
    yield command
    while True:
        request = {"id": id, **{f"{name}_offset": offset for name, offset in offsets.items()}}
        try:
            async with guest.open("commands.follow", request) as stream:
                position = None
                async for item in stream:
                    if not isinstance(item, bytes):
                        position = checked(_Position, item)
                        offsets[position.stream] = position.offset
                    elif position:
                        yield Output(position.stream, offsets[position.stream], item)
                        offsets[position.stream] += len(item)
                    else:
                        raise malformed_reply()
                yield _seen(guest, await stream.result())
                return
        except Interrupted:
            await guest.reconnect()


async def send_input(guest: Guest, id: str, data: bytes, *, close: bool = False) -> None:
    """Write to a command's stdin, waiting while the command is not reading."""
    await calls.call_once(guest, "commands.input", {"id": id, "data": data, "close": close})


async def signal(guest: Guest, id: str, wanted: schemas.SignalIn) -> Command:
    return _seen(guest, await calls.call_once(guest, "commands.signal", wanted.model_dump() | {"id": id}))


async def kill(guest: Guest, id: str) -> Command:
    await guest.call("commands.signal", {"id": id, "signal": "KILL"})
    return await wait(guest, id, schemas.WaitIn(wait_s=30, max_output_bytes=0))


async def resize(guest: Guest, id: str, size: schemas.Size) -> None:
    await guest.call("commands.resize", size.model_dump() | {"id": id})
