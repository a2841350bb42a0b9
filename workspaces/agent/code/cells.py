"""Running code. A cell runs on when its caller leaves, and its events come without gap or repeat across a suspend."""

import io
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from workspaces.agent import idempotency
from workspaces.agent.code import schemas
from workspaces.agent.code.contexts import kernel_name
from workspaces.agent.guests import Guest, Interrupted
from workspaces.agent.replies import checked, malformed_reply, only_bytes

MAX_OUTPUT_BYTES = 48 * 2**20
"""The agent's own limit, held here too because it is not trusted."""


async def stream(
    guest: Guest, wanted: schemas.CodeIn, key: str | None = None
) -> AsyncGenerator[schemas.CodeEvent, None]:
    """Run a cell, and yield `Started`, what the kernel reports, and `Ended`.

    With the same key again, the events are replayed and the cell does not run a second time.
    """
    request = wanted.model_dump() | {"language": kernel_name(wanted.language)}
    request |= {"fingerprint": idempotency.digest(repr(request))}
    once = idempotency.Once(guest, "cell", key)
    offset, partial, started = 0, bytearray(), False
    while True:
        try:
            async with once.open("code.run", request | {"offset": offset}) as events:
                await anext(events, None)
                if not started:
                    started, request["code"] = True, None  # if the workspace boots again, it must not run twice
                    yield schemas.Started()
                async for chunk in only_bytes(events):
                    if (offset := offset + len(chunk)) > MAX_OUTPUT_BYTES:
                        raise malformed_reply()
                    partial += chunk
                    if b"\n" in chunk:
                        *lines, partial = partial.split(b"\n")
                        for line in lines:
                            yield _event(line)
                yield checked(schemas.Ended, await events.result())
                return
        except Interrupted:
            await guest.reconnect(wake=not started)


async def cancel(guest: Guest, key: str) -> None:
    """Interrupt the cell with this key, or withdraw it if it is waiting. Other cells are left alone."""
    await guest.call("code.cancel", {"id": idempotency.id_for(key)})


def _event(line: bytearray) -> schemas.KernelEvent:
    try:
        # Python code can print half a surrogate pair, or show a NaN, and JSON can hold neither.
        loose = json.dumps(json.loads(line, parse_constant=lambda _: None), ensure_ascii=False)
        return schemas.KernelLine.model_validate_json(loose.encode(errors="replace")).root
    except (ValueError, RecursionError):
        raise malformed_reply() from None


async def run(guest: Guest, wanted: schemas.CodeIn, key: str | None = None) -> schemas.CodeResult:
    texts = {"stdout": io.StringIO(), "stderr": io.StringIO()}
    result: dict[str, Any] = {"results": [], "error": None, "execution_count": None, "truncated": False}
    async with aclosing(stream(guest, wanted, key)) as events:
        async for event in events:
            match event:
                case schemas.Printed():
                    texts[event.type].write(event.text)
                case schemas.Shown():
                    result["results"].append(event.data)
                case schemas.Raised():
                    result["error"] = event.model_dump()
                case schemas.Truncated():
                    result["truncated"] = True
                case schemas.Counted() | schemas.Ended():
                    result |= event.model_dump()
    result["error"] = result["error"] or error_of(result["reason"])
    return schemas.CodeResult(**result, **{name: text.getvalue() for name, text in texts.items()})


def error_of(reason: str) -> schemas.CodeError | None:
    """Return the error to show for a cell that ended early without raising anything."""
    return schemas.CodeError(name=reason, value=_ENDINGS[reason], traceback="") if reason in _ENDINGS else None


_ENDINGS = {
    "timeout": "The code was stopped at its time limit. Raise timeout_s.",
    "interrupted": "The code was interrupted.",
    "oom": "The kernel ran out of memory. Use less, or raise the workspace's memory_mib.",
    "kernel_died": "The kernel ended while the code was running.",
}
