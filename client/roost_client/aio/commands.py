"""Commands in the background, and shell sessions."""

import base64
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Literal, Self, Unpack

from roost_client import options
from roost_client.aio.api import AsyncApi, AsyncHandle, AsyncRoutes
from roost_client.models import CommandInfo, ExecResult, Json, Output, SessionInfo
from roost_client.options import CommandLine
from roost_client.wire import Request, new_id

_WRITE_BYTES = 2**20


async def execute(api: AsyncApi, path: str, command: CommandLine, key: str | None, more: options.Exec) -> ExecResult:
    """Run a command to its end, in the workspace or the session at `path`."""
    body = _body(command, more)
    result = await api.call("POST", f"{path}/exec", body, key=key or new_id())
    if body.get("encoding") == "base64" != more.get("encoding"):  # only the input needed it
        result |= {name: base64.b64decode(result[name]).decode(errors="replace") for name in ("stdout", "stderr")}
    return ExecResult(result)


def _body(command: CommandLine, settings: options.Exec | options.Start) -> Json:
    body = {"command": command, **settings}
    if isinstance(stdin := settings.get("stdin"), bytes):
        body |= {"stdin": base64.b64encode(stdin).decode(), "encoding": "base64"}
    return body


class AsyncCommand(AsyncHandle, CommandInfo):
    """A command that was started in the background. It outlives this process's connection, and a suspend."""

    async def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = await self._api.call("GET", self._path)
        return self

    async def stream(self, *, stdout_offset: int = 0, stderr_offset: int = 0) -> AsyncIterator[Output]:
        """Yield its output as text until it ends, after which `exit_code` is set.

        A dropped connection is resumed by offset, so nothing is lost or repeated.
        """
        offsets = {"stdout_offset": stdout_offset, "stderr_offset": stderr_offset}
        events = self._api.follow(lambda: Request("GET", f"{self._path}/stream", params=offsets))
        async with aclosing(events):
            async for event in events:
                if event["type"] in ("stdout", "stderr"):
                    offsets[f"{event['type']}_offset"] = event["next_offset"]
                    yield Output(event)
                elif event["type"] == "end":
                    self.raw = {name: value for name, value in event.items() if name != "type"}
                    return

    async def wait(self, wait_s: float | None = None, *, max_output_bytes: int | None = None) -> ExecResult:
        """Wait for its end and return the result. If `wait_s` passes first, the result has `running` set."""
        params = {"wait_s": wait_s, "max_output_bytes": max_output_bytes}
        while True:
            self.raw = await self._api.call("GET", f"{self._path}/wait", params=params)
            if wait_s is not None or not self.running:
                return ExecResult(self.raw)

    async def output(self, stream: Literal["stdout", "stderr"] = "stdout", *, offset: int = 0) -> bytes:
        """Return the exact bytes that the workspace has kept of one stream so far."""
        data = bytearray()
        while True:
            params = {"stream": stream, "offset": offset}
            page = await self._api.send(Request("GET", f"{self._path}/output", params=params))
            data += page.content
            offset = int(page.headers["roost-next-offset"])
            if not page.content or offset >= int(page.headers["roost-total-bytes"]):
                return bytes(data)

    async def write(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Write to its input, and with `close` end that. It must have been started with `keep_stdin` or `pty`."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data) or 1, _WRITE_BYTES):
            end = start + _WRITE_BYTES
            body = {"stdin": base64.b64encode(data[start:end]).decode(), "close": close and end >= len(data)}
            await self._api.call("POST", f"{self._path}/stdin", body | {"encoding": "base64"})

    async def send_signal(self, signal: str | int = "TERM", *, descendants: bool = False) -> None:
        """Signal its process group, and with `descendants` also the processes that left it."""
        self.raw = await self._api.call("POST", f"{self._path}/signal", {"signal": signal, "descendants": descendants})

    async def resize(self, cols: int, rows: int) -> None:
        """Change the size of its terminal, if it was started with `pty`."""
        await self._api.call("POST", f"{self._path}/resize", {"cols": cols, "rows": rows}, idempotent=True)

    async def kill(self) -> None:
        """Kill it with all that it started. Its output stays."""
        self.raw = self.raw | await self._api.call("DELETE", self._path, idempotent=True)


class AsyncCommands(AsyncRoutes):
    """A workspace's commands."""

    async def start(
        self, command: CommandLine, *, idempotency_key: str | None = None, **settings: Unpack[options.Start]
    ) -> AsyncCommand:
        """Start a command and return at once. It has no time limit unless `timeout_s` sets one."""
        started = await self._api.call("POST", self._path, _body(command, settings), key=idempotency_key or new_id())
        return AsyncCommand(self._api, self._path, started)

    async def get(self, id: str) -> AsyncCommand:
        """Find a command by its id, which may come from another process or from an `ExecResult`."""
        return await AsyncCommand(self._api, self._path, {"id": id}).refresh()

    async def list(self, *, session: str | None = None) -> AsyncIterator[AsyncCommand]:
        """Yield the commands that are running, and the latest that have ended."""
        async for item in self._api.pages(self._path, session=session, limit=None):
            yield AsyncCommand(self._api, self._path, item)


class AsyncSession(AsyncHandle, SessionInfo):
    """A shell that keeps its folder, variables and functions between commands."""

    _KEY = "name"

    async def exec(
        self, command: CommandLine, *, idempotency_key: str | None = None, **settings: Unpack[options.Exec]
    ) -> ExecResult:
        """Run a command in this shell, after any that is running there."""
        return await execute(self._api, self._path, command, idempotency_key, settings)

    async def delete(self) -> None:
        """Kill the shell with all that it started."""
        await self._api.call("DELETE", self._path)


class AsyncSessions(AsyncRoutes):
    """A workspace's shell sessions."""

    async def create(self, name: str, **settings: Unpack[options.Process]) -> AsyncSession:
        """Start a shell."""
        return AsyncSession(self._api, self._path, await self._api.call("POST", self._path, {"name": name, **settings}))

    def ref(self, name: str) -> AsyncSession:
        """Return a session by its name, without a request. Its first command makes the shell if there is none."""
        return AsyncSession(self._api, self._path, {"name": name})

    async def list(self) -> AsyncIterator[AsyncSession]:
        """Yield the sessions."""
        async for item in self._api.pages(self._path, limit=None):
            yield AsyncSession(self._api, self._path, item)
