"""Commands. Each outlives the stream that started it, but for `commands.pipe`."""

import asyncio
import signal as signals
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from guest import activity, tasks, wire
from guest.commands.command import DEFAULT_OUTPUT_BYTES, MAX_OUTPUT_BYTES, Command, Spec
from guest.commands.plain import PlainCommand
from guest.commands.table import table
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message

_END_OF_FILE = b"\x04"
_QUICK_S = 0.05


@operation("commands.start", counts="use")
async def start(stream: Stream, **spec: Any) -> Message:
    return table.start(Spec.parse(spec)).record()


@operation("commands.run")
async def run(stream: Stream, max_output_bytes: int = DEFAULT_OUTPUT_BYTES, **spec: Any) -> Message:
    _check_cap(max_output_bytes)
    command = table.start(Spec.parse(spec))
    activity.finish(stream)  # the command now speaks for itself
    try:
        async with asyncio.timeout(_QUICK_S):
            await command.ended.wait()
    except TimeoutError:
        await stream.note(command.record())  # so that a host that is cut off never starts it in a later boot
        await command.ended.wait()
    return command.result(max_output_bytes)


@operation("commands.warm")
async def warm(stream: Stream) -> None:
    """Run an empty command, to fill the caches that a first one would wait for.

    It is kept out of the table, so no owner ever sees it.
    """
    command = PlainCommand(Spec.parse({"command": "true", "timeout_s": 20}), False)
    await command.ended.wait()
    command.result(DEFAULT_OUTPUT_BYTES)


@operation("commands.wait", counts="nothing")
async def wait(
    stream: Stream, wait_s: float | None = None, max_output_bytes: int = DEFAULT_OUTPUT_BYTES, **which: Any
) -> Message:
    _check_cap(max_output_bytes)
    command = _find(which)
    with suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            await command.ended.wait()
    return command.result(max_output_bytes)


@operation("commands.get", counts="nothing")
async def get(stream: Stream, **which: Any) -> Message:
    return _find(which).record()


@operation("commands.list", counts="nothing")
async def list_commands(stream: Stream, session: str | None = None) -> Message:
    commands = table.commands.values()
    return {"items": [command.record() for command in commands if session in (None, command.facts["session"])]}


@operation("commands.output", counts="use")
async def output(_: Stream, stream: str = "stdout", offset: int = 0, limit_bytes: int = 2**20, **which: Any) -> Message:
    command = _find(which)
    if stream not in command.logs:
        raise Refusal("EINVAL", "The stream is stdout or stderr.")
    return {**command.logs[stream].page(offset, limit_bytes), "running": not command.ended.is_set()}


@operation("commands.follow", counts="use")
async def follow(stream: Stream, stdout_offset: int = 0, stderr_offset: int = 0, **which: Any) -> Message:
    command = _find(which)
    wanted = {"stdout": stdout_offset, "stderr": stderr_offset}
    offsets = {name: command.logs[name].size if offset < 0 else offset for name, offset in wanted.items()}
    return await _follow(stream, command, offsets)


@operation("commands.pipe", counts="use")
async def pipe(stream: Stream, **spec: Any) -> Message:
    """Run a command with its input and output on this stream.

    The command waits for its reader, so nothing is lost and nothing goes to the disk.
    """
    command = table.start(Spec.parse({**spec, "keep_stdin": True, "id": "", "session": None}), spills=False)

    def pace() -> None:
        full = sum(log.memory_bytes for log in command.logs.values()) >= wire.CHUNK_BYTES
        for reader in command.readers:
            reader.set_paused(full)

    def sent(name: str, offset: int) -> None:
        command.logs[name].forget_before(offset)
        pace()

    command.watchers.add(pace)
    feeding = tasks.background(_feed(stream, command))
    try:
        await stream.note(command.record())
        return await _follow(stream, command, dict.fromkeys(command.logs, 0), sent)
    finally:
        feeding.cancel()
        _hang_up(command)


@operation("commands.input", counts="use")
async def send_input(stream: Stream, data: bytes | str = b"", close: bool = False, **which: Any) -> None:
    command = _find(which)
    if data:
        if not command.writer:
            raise Refusal("stdin_closed", "The command's input is closed. Start it with keep_stdin to write to it.")
        await command.writer.send(data.encode() if isinstance(data, str) else data)
    if close:
        _end_input(command)


@operation("commands.signal", counts="use")
async def send_signal(stream: Stream, signal: int | str = "TERM", descendants: bool = False, **which: Any) -> Message:
    command = _find(which)
    command.signal(_signal_number(signal), descendants)
    return command.record()


@operation("commands.resize", counts="use")
async def resize(stream: Stream, cols: int, rows: int, **which: Any) -> None:
    if not (pty := _find(which).pty):
        raise Refusal("EINVAL", "The command has no PTY.")
    pty.resize(cols, rows)


async def _follow(
    stream: Stream, command: Command, offsets: dict[str, int], sent: Callable[[str, int], None] | None = None
) -> Message:
    news, place = asyncio.Event(), None
    command.watchers.add(news.set)
    try:
        while await stream.writable():
            news.clear()
            behind = [name for name, log in command.logs.items() if offsets[name] < log.size]
            for name in behind:
                start, data = command.logs[name].read(offsets[name], wire.CHUNK_BYTES)
                if place != (name, start):
                    await stream.note({"stream": name, "offset": start})
                await stream.send(data)
                offsets[name] = start + len(data)
                place = name, offsets[name]
                if sent:
                    sent(*place)
            if not behind:
                if command.ended.is_set():
                    break
                await news.wait()
    finally:
        command.watchers.discard(news.set)
    return command.record()


async def _feed(stream: Stream, command: Command) -> None:
    with suppress(ConnectionError):
        async for item in stream:
            with suppress(Refusal):
                if isinstance(item, bytes):
                    if command.writer:
                        await command.writer.send(item)
                elif "signal" in item:
                    command.signal(_signal_number(item["signal"]))
                elif command.pty:
                    command.pty.resize(item.get("cols", 0), item.get("rows", 0))
        if not command.pty:
            _end_input(command)


def _end_input(command: Command) -> None:
    if command.writer and command.writer.open:
        if command.pty:
            command.writer.write(_END_OF_FILE)
        else:
            command.writer.end()


def _hang_up(command: Command) -> None:
    for reader in command.readers:
        reader.close()
    for log in command.logs.values():
        log.forget_before(log.size)
    if command.writer:
        command.writer.close()
    command.signal(signals.SIGHUP)
    activity.finish(command)


def _find(which: Message) -> Command:
    return table.find(which.get("id"), which.get("pid"), which.get("tag"))


def _check_cap(max_output_bytes: int) -> None:
    if not 0 <= max_output_bytes <= MAX_OUTPUT_BYTES:
        raise Refusal("EINVAL", f"max_output_bytes is from 0 to {MAX_OUTPUT_BYTES}. Page through the rest.")


def _signal_number(given: int | str) -> int:
    name = f"SIG{str(given).upper().removeprefix('SIG')}"
    number = int(given) if str(given).isdecimal() else signals.Signals.__members__.get(name, 0)
    if not 0 < number < signals.NSIG:
        raise Refusal("EINVAL", f"There is no signal {given}.")
    return number
