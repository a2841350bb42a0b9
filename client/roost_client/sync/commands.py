# Generated from ../aio/commands.py by scripts/generate-sync. Edit that file.
"""Commands in the background, and shell sessions."""

import base64
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, Self, Unpack

from roost_client import options
from roost_client.models import CommandInfo, ExecResult, Json, Output, SessionInfo
from roost_client.options import CommandLine
from roost_client.sync.api import Api, Handle, Routes
from roost_client.wire import Request, new_id

_WRITE_BYTES = 2**20


def execute(api: Api, path: str, command: CommandLine, key: str | None, more: options.Exec) -> ExecResult:
    """Run a command to its end, in the workspace or the session at `path`."""
    body = _body(command, more)
    result = api.call("POST", f"{path}/exec", body, key=key or new_id())
    if body.get("encoding") == "base64" != more.get("encoding"):  # only the input needed it
        result |= {name: base64.b64decode(result[name]).decode(errors="replace") for name in ("stdout", "stderr")}
    return ExecResult(result)


def _body(command: CommandLine, settings: options.Exec | options.Start) -> Json:
    body = {"command": command, **settings}
    if isinstance(stdin := settings.get("stdin"), bytes):
        body |= {"stdin": base64.b64encode(stdin).decode(), "encoding": "base64"}
    return body


class Command(Handle, CommandInfo):
    """A command that was started in the background. It outlives this process's connection, and a suspend."""

    def refresh(self) -> Self:
        """Load its fields again."""
        self.raw = self._api.call("GET", self._path)
        return self

    def stream(self, *, stdout_offset: int = 0, stderr_offset: int = 0) -> Iterator[Output]:
        """Yield its output as text until it ends, after which `exit_code` is set.

        A dropped connection is resumed by offset, so nothing is lost or repeated.
        """
        offsets = {"stdout_offset": stdout_offset, "stderr_offset": stderr_offset}
        events = self._api.follow(lambda: Request("GET", f"{self._path}/stream", params=offsets))
        with closing(events):
            for event in events:
                if event["type"] in ("stdout", "stderr"):
                    offsets[f"{event['type']}_offset"] = event["next_offset"]
                    yield Output(event)
                elif event["type"] == "end":
                    self.raw = {name: value for name, value in event.items() if name != "type"}
                    return

    def wait(self, wait_s: float | None = None, *, max_output_bytes: int | None = None) -> ExecResult:
        """Wait for its end and return the result. If `wait_s` passes first, the result has `running` set."""
        params = {"wait_s": wait_s, "max_output_bytes": max_output_bytes}
        while True:
            self.raw = self._api.call("GET", f"{self._path}/wait", params=params)
            if wait_s is not None or not self.running:
                return ExecResult(self.raw)

    def output(self, stream: Literal["stdout", "stderr"] = "stdout", *, offset: int = 0) -> bytes:
        """Return the exact bytes that the workspace has kept of one stream so far."""
        data = bytearray()
        while True:
            params = {"stream": stream, "offset": offset}
            page = self._api.send(Request("GET", f"{self._path}/output", params=params))
            data += page.content
            offset = int(page.headers["roost-next-offset"])
            if not page.content or offset >= int(page.headers["roost-total-bytes"]):
                return bytes(data)

    def write(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Write to its input, and with `close` end that. It must have been started with `keep_stdin` or `pty`."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data) or 1, _WRITE_BYTES):
            end = start + _WRITE_BYTES
            body = {"stdin": base64.b64encode(data[start:end]).decode(), "close": close and end >= len(data)}
            self._api.call("POST", f"{self._path}/stdin", body | {"encoding": "base64"})

    def send_signal(self, signal: str | int = "TERM", *, descendants: bool = False) -> None:
        """Signal its process group, and with `descendants` also the processes that left it."""
        self.raw = self._api.call("POST", f"{self._path}/signal", {"signal": signal, "descendants": descendants})

    def resize(self, cols: int, rows: int) -> None:
        """Change the size of its terminal, if it was started with `pty`."""
        self._api.call("POST", f"{self._path}/resize", {"cols": cols, "rows": rows}, idempotent=True)

    def kill(self) -> None:
        """Kill it with all that it started. Its output stays."""
        self.raw = self.raw | self._api.call("DELETE", self._path, idempotent=True)


class Commands(Routes):
    """A workspace's commands."""

    def start(
        self, command: CommandLine, *, idempotency_key: str | None = None, **settings: Unpack[options.Start]
    ) -> Command:
        """Start a command and return at once. It has no time limit unless `timeout_s` sets one."""
        started = self._api.call("POST", self._path, _body(command, settings), key=idempotency_key or new_id())
        return Command(self._api, self._path, started)

    def get(self, id: str) -> Command:
        """Find a command by its id, which may come from another process or from an `ExecResult`."""
        return Command(self._api, self._path, {"id": id}).refresh()

    def list(self, *, session: str | None = None) -> Iterator[Command]:
        """Yield the commands that are running, and the latest that have ended."""
        for item in self._api.pages(self._path, session=session, limit=None):
            yield Command(self._api, self._path, item)


class Session(Handle, SessionInfo):
    """A shell that keeps its folder, variables and functions between commands."""

    _KEY = "name"

    def exec(
        self, command: CommandLine, *, idempotency_key: str | None = None, **settings: Unpack[options.Exec]
    ) -> ExecResult:
        """Run a command in this shell, after any that is running there."""
        return execute(self._api, self._path, command, idempotency_key, settings)

    def delete(self) -> None:
        """Kill the shell with all that it started."""
        self._api.call("DELETE", self._path)


class Sessions(Routes):
    """A workspace's shell sessions."""

    def create(self, name: str, **settings: Unpack[options.Process]) -> Session:
        """Start a shell."""
        return Session(self._api, self._path, self._api.call("POST", self._path, {"name": name, **settings}))

    def ref(self, name: str) -> Session:
        """Return a session by its name, without a request. Its first command makes the shell if there is none."""
        return Session(self._api, self._path, {"name": name})

    def list(self) -> Iterator[Session]:
        """Yield the sessions."""
        for item in self._api.pages(self._path, limit=None):
            yield Session(self._api, self._path, item)
