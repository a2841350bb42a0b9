"""Search and tar. Each runs in a process of its own, where a runaway pattern or archive cannot stall the agent."""

import asyncio
import json
import signal
import socket
from contextlib import ExitStack
from typing import Any

from guest import processes, tasks, users, workspace
from guest.registry import Refusal, operation
from guest.stream import Stream, splice
from guest.wire import Message

_JOBS = {
    "files.find": "search.find",
    "files.grep": "search.grep",
    "files.replace": "search.replace",
    "files.pack": "archive.pack",
    "files.unpack": "archive.unpack",
}
_GRACE_S = 2


async def _run(stream: Stream, job: str, user: users.User, arguments: Message) -> Message:
    with ExitStack() as undo:
        (data, their_data), (control, their_control) = socket.socketpair(), socket.socketpair()
        undo.enter_context(data)
        undo.enter_context(control)
        with their_data, their_control:
            fds = {0: their_data.fileno(), 1: their_data.fileno(), 3: their_control.fileno()}
            argv = [f"{workspace.TOOLS}/bin/run", "guest.filesystem", job]
            process = processes.spawn(argv, user=user, fds=fds, inherit_env=False)
        undo.callback(_stop, process)
        carrying = tasks.background(splice(stream, *await asyncio.open_connection(sock=data.dup())))
        undo.callback(carrying.cancel)
        reader, writer = await asyncio.open_connection(sock=control.dup())
        undo.callback(writer.close)
        writer.write(json.dumps(arguments).encode() + b"\n")
        try:
            outcome = json.loads(await reader.read())
        except (ValueError, ConnectionError):
            raise Refusal("internal", f"{job} ended with status {await process.wait()}.") from None
        if "error" in outcome:
            raise OSError(*outcome["error"])
        if job == "archive.pack":
            await carrying
        return outcome["result"]


def _stop(process: processes.Process) -> None:
    process.signal(signal.SIGTERM)
    asyncio.get_running_loop().call_later(_GRACE_S, process.signal, signal.SIGKILL)


def _offer(name: str, job: str) -> None:
    @operation(name)
    async def handler(stream: Stream, user: str | None = None, timeout_s: float | None = None, **given: Any) -> Message:
        account = users.lookup(user)
        if "path" in given:
            given["path"] = users.resolve(given["path"], account)
        if "paths" in given:
            given["paths"] = [users.resolve(path, account) for path in given["paths"]]
        try:
            async with asyncio.timeout(timeout_s):
                return await _run(stream, job, account, given)
        except TimeoutError:
            raise Refusal("ETIMEDOUT", f"Not done after {timeout_s:g} s. Ask for less, or raise timeout_s.") from None


for _name, _job in _JOBS.items():
    _offer(_name, _job)
