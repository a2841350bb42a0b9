"""What every command has, however it runs: its request, its output and its outcome."""

import asyncio
import shlex
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Self

from guest import activity, logs, memory, pipes, processes, timers, workspace
from guest.ptys import Pty
from guest.registry import Refusal
from guest.wire import Message

MAX_OUTPUT_BYTES = 2**20
DEFAULT_OUTPUT_BYTES = 100_000
_TIMED_OUT = 124
_MAX_SHOWN_CHARACTERS = 1000
_MAX_NAME_CHARACTERS = 256
_LATE_OUTPUT_S = 0.1


@dataclass
class Spec:
    command: str | list[str]
    id: str = ""
    cwd: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    stdin: bytes = b""
    keep_stdin: bool = False
    timeout_s: float | None = None
    session: str | None = None
    pty: Message | None = None
    merge_stderr: bool = False
    tag: str | None = None
    keep_awake: bool = True
    label: Message | None = field(default=None, repr=False)
    first_sent_in_run: int | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, given: Message) -> Self:
        if "command" not in given:
            raise Refusal("EINVAL", "These arguments are missing: command.")
        spec = cls(**{name: given[name] for name in given.keys() & _SPEC_FIELDS})
        if isinstance(spec.stdin, str):
            spec.stdin = spec.stdin.encode()
        if spec.timeout_s is not None and spec.timeout_s <= 0:
            raise Refusal("EINVAL", "timeout_s must be above 0. Leave it out for no limit.")
        if any(len(name or "") > _MAX_NAME_CHARACTERS for name in (spec.id, spec.tag, spec.session)):
            raise Refusal("EINVAL", f"An id, tag or session name has at most {_MAX_NAME_CHARACTERS} characters.")
        return spec

    @property
    def text(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)


_SPEC_FIELDS = frozenset(each.name for each in fields(Spec))


class Command(ABC):
    def __init__(self, spec: Spec, spills: bool = True) -> None:
        self.id = spec.id
        self.logs = {"stdout": logs.Log(spills), "stderr": logs.Log(spills)}
        self.watchers: set[Callable[[], object]] = set()
        """Called after each piece of output, and at the end."""
        self.ended = asyncio.Event()
        self.readers: list[pipes.Reader] = []
        self.writer: pipes.Writer | None = None
        self.pty: Pty | None = None
        self.facts: Message = {
            "id": spec.id,
            "pid": None,
            "tag": spec.tag,
            "label": spec.label,
            "command": spec.text[:_MAX_SHOWN_CHARACTERS],
            "cwd": spec.cwd,
            "user": spec.user or workspace.current.user,
            "session": spec.session,
            "pty": spec.pty is not None,
            "running": True,
            "exit_code": None,
            "signal": None,
            "reason": None,
            "message": "",
            "shell_restarted": False,
            "started_at": time.time(),
            "ended_at": None,
        }
        self._timeout_s = spec.timeout_s
        self._timer: timers.Timer | None = None
        self._timed_out = False
        self._earlier_oom_kills: int | None = None

    @abstractmethod
    def signal(self, number: int, descendants: bool = False) -> None:
        """Send a signal to the command. SIGKILL always reaches every descendant."""

    def record(self) -> Message:
        return {**self.facts, "stdout_bytes": self.logs["stdout"].size, "stderr_bytes": self.logs["stderr"].size}

    def result(self, max_output_bytes: int) -> Message:
        result = {**self.record(), "truncated": False}
        for name, log in self.logs.items():
            head, tail = log.ends(max_output_bytes)
            dropped_bytes = log.size - len(head) - len(tail)
            result |= {name: head, f"{name}_tail": tail, f"{name}_dropped_bytes": dropped_bytes}
            result["truncated"] |= dropped_bytes > 0
        return result

    def sink(self, name: str) -> Callable[[bytes], None]:
        def take(data: bytes) -> None:
            self.logs[name].append(data)
            self._notify()

        return take

    def feed(self, writer: pipes.Writer, spec: Spec) -> None:
        self.writer = writer
        writer.write(spec.stdin)
        if not (spec.keep_stdin or self.pty):
            writer.end()

    def begin(self, spec: Spec) -> None:
        if spec.keep_awake:
            activity.begin(self, f"command: {self.facts['command']}")
        if spec.timeout_s:
            self._timer = timers.Timer(spec.timeout_s, self._time_out)
        self._earlier_oom_kills = memory.oom_kills()

    async def finish(self, status: int, remark: str = "") -> None:
        """Collect the last output and record the outcome. `status` is the exit code, or minus a signal."""
        if self._timer:
            self._timer.cancel()
        await self._collect_output()
        if self.writer:
            self.writer.close()
        reason, message = self._explain(status)
        self.facts.update(
            running=False,
            exit_code=_TIMED_OUT if self._timed_out else processes.exit_code(status),
            signal=-status if status < 0 else None,
            reason=reason,
            message=f"{message} {remark}".strip(),
            ended_at=time.time(),
        )
        activity.finish(self)
        self.ended.set()
        self._notify()

    async def _collect_output(self) -> None:
        """Read what is left in the pipes, waiting only briefly for those still open.

        Such a pipe is held by a `tee` that is about to end, or by a process that never will.
        """
        for reader in self.readers:
            reader.drain()
        if held := [reader.ended for reader in self.readers if not reader.ended.done()]:
            await asyncio.wait(held, timeout=_LATE_OUTPUT_S)
        for reader in self.readers:
            reader.drain()
            reader.discard()
        self.readers = []

    def _explain(self, status: int) -> tuple[str, str]:
        if self._timed_out:
            return "timeout", f"Killed after {self._timeout_s:g} s with all that it started. Raise timeout_s for more."
        if status and (memory.oom_kills() or 0) > (self._earlier_oom_kills or 0):
            limit = f"the workspace ran out of memory: its limit is {workspace.current.memory_mib} MiB."
            if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
                return "oom", f"Killed because {limit}"
            return "signal" if status < 0 else "exited", f"A process was killed meanwhile because {limit}"
        if status < 0:
            return "signal", f"Ended by signal {-status} ({signal.strsignal(-status)})."
        return "exited", ""

    def _time_out(self) -> None:
        self._timed_out = True
        self.signal(signal.SIGKILL)

    def _notify(self) -> None:
        for watcher in self.watchers:
            watcher()
