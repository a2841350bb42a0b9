"""Named terminals."""

from contextlib import suppress
from typing import Any

from guest import hold, tasks
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.terminals.terminal import Terminal, Viewer, terminals
from guest.wire import Message

_LAUNCH = {"user", "cwd", "env", "command"}


@operation("terminals.create", counts="use")
async def create(stream: Stream, name: str, cols: int = 80, rows: int = 24, **launch: Any) -> Message:
    if name in terminals:
        raise Refusal("EEXIST", f"There is already a terminal named {name}.")
    return _create(name, cols, rows, launch).record()


@operation("terminals.attach", counts="use")
async def attach(
    stream: Stream,
    name: str,
    cols: int | None = None,
    rows: int | None = None,
    create: bool = True,
    read_only: bool = False,
    shell: str = "",
    offset: int | None = None,
    **launch: Any,
) -> Message:
    if name not in terminals and create and not read_only:
        _create(name, cols or 80, rows or 24, launch)
    terminal = _find(name)
    if cols and rows and not read_only:
        terminal.resize(cols, rows)
    typing = tasks.background(_type(stream, terminal, read_only))
    try:
        return {"exit_code": await terminal.show(Viewer(stream, read_only), shell, offset)}
    finally:
        typing.cancel()


@operation("terminals.list", counts="nothing")
async def list_terminals(stream: Stream) -> Message:
    return {"items": [terminal.record() for terminal in terminals.values()]}


@operation("terminals.resize", counts="use")
async def resize(stream: Stream, name: str, cols: int, rows: int) -> Message:
    _find(name).resize(cols, rows)
    return _find(name).record()


@operation("terminals.close", counts="use")
async def close(stream: Stream, name: str) -> None:
    _find(name).close()


def _create(name: str, cols: int, rows: int, launch: Message) -> Terminal:
    hold.check("terminals.create")
    return Terminal(name, (cols, rows), **{key: launch[key] for key in launch.keys() & _LAUNCH})


def _find(name: str) -> Terminal:
    if name not in terminals:
        raise Refusal("unknown_terminal", f"There is no terminal named {name}. Its shell may have ended.")
    return terminals[name]


async def _type(stream: Stream, terminal: Terminal, read_only: bool) -> None:
    with suppress(ConnectionError):
        async for item in stream:
            if read_only:
                continue
            with suppress(Refusal):  # an impossible size, or keys for a shell that has just ended
                if isinstance(item, bytes):
                    await terminal.pty.writer.send(item)
                else:
                    terminal.resize(item.get("cols", 0), item.get("rows", 0))
