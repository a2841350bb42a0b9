"""A command's bytes as JSON can carry them."""

import base64
import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing

from workspaces.agent.commands.running import Output
from workspaces.agent.commands.schemas import Channel, Command, CommandEvent, Encoding, ExecResult, OutputEvent, Result


def _encode(data: bytes, encoding: Encoding) -> str:
    return base64.b64encode(data).decode() if encoding == "base64" else data.decode(errors="replace")


def result(raw: Result, encoding: Encoding = "text") -> ExecResult:
    def joined(head: bytes, dropped_bytes: int, tail: bytes) -> str:
        gap = b"\n[... %d bytes dropped ...]\n" % dropped_bytes if dropped_bytes and encoding == "text" else b""
        return _encode(head + gap + tail, encoding)

    shown = {
        "stdout": joined(raw.stdout, raw.stdout_dropped_bytes, raw.stdout_tail),
        "stderr": joined(raw.stderr, raw.stderr_dropped_bytes, raw.stderr_tail),
        "duration_s": raw.ended_at and (raw.ended_at - raw.started_at).total_seconds(),
    }
    return ExecResult.model_validate(vars(raw) | shown)


async def events(
    followed: AsyncGenerator[Command | Output, None], encoding: Encoding = "text"
) -> AsyncGenerator[CommandEvent | OutputEvent, None]:
    """Turn a followed command into events for JSON.

    Half a character waits for the rest, and `next_offset` stays before it, so a client can resume at any event.
    """
    held: dict[Channel, Output] = {}

    def event(piece: Output, size: int) -> OutputEvent:
        data = _encode(piece.data[:size], encoding)
        return OutputEvent(type=piece.stream, data=data, offset=piece.offset, next_offset=piece.offset + size)

    async with aclosing(followed):
        yield CommandEvent(type="started", **vars(await anext(followed)))
        async for item in followed:
            if isinstance(item, Command):
                for rest in held.values():
                    yield event(rest, len(rest.data))
                yield CommandEvent(type="end", **vars(item))
                return
            if (before := held.pop(item.stream, None)) and before.offset + len(before.data) == item.offset:
                item = Output(item.stream, before.offset, before.data + item.data)
            whole = len(item.data) if encoding == "base64" else codecs.utf_8_decode(item.data, "replace", False)[1]
            if rest_bytes := item.data[whole:]:
                held[item.stream] = Output(item.stream, item.offset + whole, rest_bytes)
            if whole:
                yield event(item, whole)
