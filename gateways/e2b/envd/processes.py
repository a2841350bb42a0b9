"""The service `process.Process`."""

import base64
import json
import signal
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Literal

from pydantic import Base64Bytes

from common.errors import Invalid, NotFound, RoostError
from gateways.conventions import Body, Json
from gateways.e2b.envd import rpc
from gateways.e2b.envd.rpc import Call
from workspaces.agent.commands import running, schemas
from workspaces.agent.commands.schemas import Command
from workspaces.agent.fields import MAX_TIMEOUT_S

_MAX_LABEL_CHARACTERS = 2000
_INPUT_BYTES = 2**20
_KEEPALIVE: Json = {"event": {"keepalive": {}}}


class Config(Body):
    cmd: str
    args: list[str] = []
    envs: dict[str, str] = {}
    cwd: str | None = None


class Pty(Body):
    size: schemas.Size = schemas.Size()


class Start(Body):
    process: Config
    pty: Pty | None = None
    tag: str | None = None
    stdin: bool = True


class Selector(Body):
    pid: int | None = None
    tag: str | None = None


class Selected(Body):
    process: Selector


class Update(Selected):
    pty: Pty | None = None


class Keys(Body):
    stdin: Base64Bytes = b""
    pty: Base64Bytes = b""


class InputData(Body):
    input: Keys = Keys()


class SendInput(Selected, InputData):
    pass


class InputEvent(Body):
    start: Selected | None = None
    data: InputData | None = None


class SendSignal(Selected):
    signal: Literal["SIGNAL_SIGKILL", "SIGNAL_SIGTERM", 9, 15]


@rpc.server_streaming("process.Process/Start", Start, _KEEPALIVE)
async def start(call: Call, wanted: Start) -> AsyncGenerator[Json, None]:
    config = wanted.process
    spec = schemas.StartIn(
        command=[config.cmd, *config.args],
        env=config.envs,
        cwd=config.cwd or None,
        user=call.user,
        pty=wanted.pty.size if wanted.pty else None,
        tag=wanted.tag,
        keep_stdin=wanted.stdin,
        timeout_s=min(call.number("Connect-Timeout-Ms") / 1000, MAX_TIMEOUT_S) or None,
    )
    label = config.model_dump(exclude_none=True)
    command = await running.start(
        call.guest, spec, label=label if len(json.dumps(label)) < _MAX_LABEL_CHARACTERS else None
    )
    async with aclosing(_events(call, command, 0)) as events:
        async for event in events:
            yield event


@rpc.server_streaming("process.Process/Connect", Selected, _KEEPALIVE)
async def connect(call: Call, wanted: Selected) -> AsyncGenerator[Json, None]:
    async with aclosing(_events(call, await _find(call, wanted), -1)) as events:
        async for event in events:
            yield event


@rpc.unary("process.Process/List", Body)
async def list_processes(call: Call, wanted: Body) -> Json:
    return {
        "processes": [
            {"pid": command.pid, "tag": command.tag, "config": command.label or {"cmd": command.command}}
            for command in await running.list_all(call.guest)
            if command.running and not command.session
        ]
    }


@rpc.unary("process.Process/Update", Update)
async def update(call: Call, wanted: Update) -> None:
    command = await _find(call, wanted)
    if wanted.pty:
        await running.resize(call.guest, command.id, wanted.pty.size)


@rpc.unary("process.Process/SendInput", SendInput)
async def send_input(call: Call, wanted: SendInput) -> None:
    await _send_input(call, await _find(call, wanted), wanted.input)


@rpc.client_streaming("process.Process/StreamInput", InputEvent)
async def stream_input(call: Call, events: AsyncIterator[InputEvent]) -> None:
    command = None
    async for event in events:
        if event.start:
            command = await _find(call, event.start)
        elif event.data:
            if command is None:
                raise Invalid("start: name the process before sending it input.")
            await _send_input(call, command, event.data.input)


@rpc.unary("process.Process/CloseStdin", Selected)
async def close_stdin(call: Call, wanted: Selected) -> None:
    await running.send_input(call.guest, (await _find(call, wanted)).id, b"", close=True)


@rpc.unary("process.Process/SendSignal", SendSignal)
async def send_signal(call: Call, wanted: SendSignal) -> None:
    command = await _find(call, wanted)
    if wanted.signal in ("SIGNAL_SIGKILL", 9):
        await running.kill(call.guest, command.id)
    else:
        await running.signal(call.guest, command.id, schemas.SignalIn(signal="TERM"))


async def _find(call: Call, wanted: Selected) -> Command:
    command = await running.find(call.guest, pid=wanted.process.pid, tag=wanted.process.tag)
    if not command.running:
        raise NotFound(f"The process with pid {command.pid} was not found: it has ended.")
    return command


async def _send_input(call: Call, command: Command, keys: Keys) -> None:
    data = keys.stdin or keys.pty
    for at in range(0, len(data), _INPUT_BYTES):
        await running.send_input(call.guest, command.id, data[at : at + _INPUT_BYTES])


async def _events(call: Call, command: Command, offset: int) -> AsyncGenerator[Json, None]:
    async with aclosing(running.follow(call.guest, command.id, offset, offset)) as followed:
        await anext(followed)
        yield {"event": {"start": {"pid": command.pid}}}
        async for item in followed:
            if isinstance(item, Command):
                yield {"event": {"end": _ending(item)}}
            else:
                yield {"event": {"data": {"pty" if command.pty else item.stream: base64.b64encode(item.data).decode()}}}


def _ending(command: Command) -> Json:
    if command.reason == "timeout":
        raise RoostError("The command was killed at its timeout.", code="deadline_exceeded")
    if command.signal in signal.valid_signals():
        status = f"signal: {signal.strsignal(command.signal or 0)}".lower()
        return {"exitCode": -1, "status": status, "error": command.message if command.reason == "oom" else status}
    status = f"exit status {command.exit_code}"
    error = (command.message or status) if command.exit_code else None
    return {"exitCode": command.exit_code, "exited": True, "status": status, "error": error}
