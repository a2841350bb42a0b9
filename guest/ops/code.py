"""The interpreter: contexts, each a Jupyter kernel behind `kernels/driver.py`, and the cells that run in them."""

import asyncio
import json
import os
import shutil
import socket
import time
from dataclasses import dataclass, field

from guest import activity, kernels, memory, processes, retries, tasks, users, workspace
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message

MAX_CONTEXTS = 32
MAX_WAITING_CELLS = 16
MAX_CELLS = 1000
KEPT_OUTPUT_BYTES = 32 << 20
MAX_CELL_OUTPUT_BYTES = 48 << 20
INTERRUPT_GRACE_S = 5
_DRIVER = os.path.join(os.path.dirname(kernels.__file__), "driver.py")


class Kernel:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, context: "Context") -> None:
        self._user = users.lookup(context.user)
        self._scratch = f"/dev/shm/kernel-{os.urandom(8).hex()}"
        self._socket, theirs = socket.socketpair()
        with theirs:
            argv = ["python3", _DRIVER, context.language, self._scratch]
            fds = dict.fromkeys((0, 1), theirs.fileno())
            try:
                self.process = processes.spawn(argv, user=self._user, cwd=context.cwd, env=context.env, fds=fds)
            except FileNotFoundError:
                raise Refusal("no_kernel", "The interpreter needs python3. Use the image `code`.") from None

    async def connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(sock=self._socket, limit=MAX_CELL_OUTPUT_BYTES)
        tasks.background(self._clear_up())
        greeting = json.loads(await self.read() or '{"message": "The kernel ended while it was starting."}')
        if greeting.get("type") != "ready":
            raise Refusal("no_kernel", greeting["message"])

    def send(self, request: Message) -> None:
        self._writer.write(json.dumps(request).encode() + b"\n")

    async def read(self) -> bytes:
        """A line, or nothing once the kernel has gone."""
        try:
            return await self._reader.readuntil()
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            return b""

    async def _clear_up(self) -> None:
        await self.process.wait()
        self.process.kill()
        await users.run_as(self._user, shutil.rmtree, self._scratch, True)
        self._writer.close()


@dataclass(eq=False)
class Context:
    name: str
    language: str
    cwd: str | None = None
    env: dict[str, str] | None = None
    user: str | None = None
    kernel: Kernel | None = None
    state_lost: bool = False
    waiting: int = 0
    running: "Cell | None" = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    created_at: float = field(default_factory=time.time)

    def describe(self) -> Message:
        cwd = self.cwd or workspace.current.workdir or "/"
        busy = self.running is not None
        return {"name": self.name, "language": self.language, "cwd": cwd, "busy": busy, "created_at": self.created_at}

    async def ready(self) -> Kernel:
        """Return the context's kernel, starting one if none is alive. The caller must hold `turn`."""
        if self.kernel and self.kernel.process.exited.done():
            self.kernel, self.state_lost = None, True
        if _contexts.get(self.name) is not self:
            raise Refusal("unknown_context", f"The context {self.name} has been deleted.")
        if self.kernel is None:
            try:
                self.kernel = Kernel(self)
                await self.kernel.connect()
            except (Refusal, OSError):
                self.kernel = None
                if not self.state_lost and _contexts.get(self.name) is self:
                    del _contexts[self.name]
                raise
        return self.kernel

    async def start(self) -> None:
        async def in_turn() -> None:
            async with self.turn:
                await self.ready()

        await asyncio.shield(tasks.background(in_turn()))

    async def stop(self) -> None:
        if kernel := self.kernel:
            kernel.process.kill()
            await kernel.process.wait()


class Cell:
    """One run of code, which goes on whether or not anyone follows it.

    Its output is lines of JSON, which a follower takes up at any byte.
    """

    def __init__(self, context: Context, request: Message, timeout_s: float | None, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self.output: bytearray | None = bytearray()
        self.followers = 0
        self._reason = "finished"
        self._context = context
        self._grown = asyncio.Event()
        context.waiting += 1
        activity.begin(self, f"code in the context {context.name}")
        self.task = tasks.background(self._run(context, request, timeout_s))
        self.task.add_done_callback(lambda _: self._grown.set())

    async def _run(self, context: Context, request: Message, timeout_s: float | None) -> Message:
        try:
            async with context.turn:
                self._kernel = await context.ready()
                if self._reason != "finished":
                    return {"reason": self._reason, "duration_s": 0, "state_lost": False, "restarted": False}
                restarted, context.state_lost, context.running = context.state_lost, False, self
                try:
                    return await self._execute(request, timeout_s) | {"restarted": restarted}
                finally:
                    context.running = None
        finally:
            context.waiting -= 1
            activity.finish(self)

    async def _execute(self, request: Message, timeout_s: float | None) -> Message:
        assert self.output is not None
        began, oom_kills, loop = time.monotonic(), memory.oom_kills(), asyncio.get_running_loop()
        self._timers = [loop.call_later(timeout_s, self.interrupt, "timeout")] if timeout_s else []
        self._kernel.send(request)
        try:
            while (line := await self._kernel.read()) not in (b"", b'{"type": "done"}\n'):
                if len(self.output) + len(line) > MAX_CELL_OUTPUT_BYTES:
                    self._kernel.process.kill()
                else:
                    self.output += line
                    self._grown.set()
        finally:
            for timer in self._timers:
                timer.cancel()
        outcome = {"reason": self._reason, "duration_s": time.monotonic() - began, "state_lost": not line}
        if not line:
            self._kernel.process.kill()
            await self._kernel.process.wait()
            if self._reason == "finished":
                outcome["reason"] = "oom" if memory.oom_kills() != oom_kills else "kernel_died"
        return outcome

    def interrupt(self, reason: str) -> None:
        if self._reason == "finished":
            self._reason = reason
            if self._context.running is self:
                self._kernel.send({"interrupt": True})
                self._timers.append(asyncio.get_running_loop().call_later(INTERRUPT_GRACE_S, self._kernel.process.kill))

    async def follow(self, stream: Stream, offset: int) -> Message:
        if self.output is None:
            raise Refusal("expired", "This code has run, but its output is no longer kept.")
        while offset < len(self.output) or not self.task.done():
            if data := bytes(self.output[offset : offset + (1 << 18)]):
                offset += len(data)
                await stream.send(data)
            else:
                self._grown.clear()
                await self._grown.wait()
        return self.task.result()


_contexts: dict[str, Context] = {}
_cells: dict[str, Cell] = {}


def _add(context: Context) -> Context:
    if len(_contexts) >= MAX_CONTEXTS:
        raise Refusal("limit", f"A workspace holds at most {MAX_CONTEXTS} contexts. Delete one.")
    _contexts[context.name] = context
    return context


def _find(name: str) -> Context:
    if name not in _contexts:
        raise Refusal("unknown_context", f"The workspace has no context named {name}.")
    return _contexts[name]


def _forget_old_cells() -> None:
    kept_bytes = 0
    for age, (key, cell) in enumerate(reversed(list(_cells.items()))):
        kept_bytes += len(cell.output or b"")
        if cell.task.done() and not cell.followers:
            if age >= MAX_CELLS:
                del _cells[key]
            elif kept_bytes > KEPT_OUTPUT_BYTES:
                cell.output = None


@operation("code.run")
async def run(
    stream: Stream,
    id: str,
    code: str | None = None,
    context: str | None = None,
    language: str = "python",
    timeout_s: float | None = None,
    env: dict[str, str] | None = None,
    fingerprint: str = "",
    offset: int = 0,
    first_sent_in_run: int | None = None,
) -> Message:
    """Start the cell unless one has this id, send a note, and stream its output.

    Each language has a default context.
    """
    if id not in _cells:
        if code is None:
            raise Refusal("lost", "The workspace booted again while the code was running, so its outcome is not known.")
        retries.refuse_if_forgotten(first_sent_in_run)
        chosen = _find(context) if context else _contexts.get(language) or _add(Context(language, language))
        if chosen.waiting >= MAX_WAITING_CELLS:
            raise Refusal("limit", f"{MAX_WAITING_CELLS} cells are waiting in this context. Wait, or interrupt it.")
        _forget_old_cells()
        _cells[id] = Cell(chosen, {"code": code, "env": env or {}}, timeout_s, fingerprint)
    cell = _cells[id]
    if cell.fingerprint != fingerprint:
        raise Refusal("id_reused", "This key was used for other code.")
    cell.followers += 1
    try:
        await stream.note({})
        return await cell.follow(stream, offset)
    finally:
        cell.followers -= 1


@operation("code.create")
async def create(
    stream: Stream,
    name: str,
    language: str,
    cwd: str | None = None,
    env: dict[str, str] | None = None,
    user: str | None = None,
) -> Message:
    if name in _contexts:
        raise Refusal("context_exists", f"The workspace already has a context named {name}.")
    context = _add(Context(name, language, cwd and users.resolve(cwd, users.lookup(user)), env, user))
    await context.start()
    return context.describe()


@operation("code.list", counts="nothing")
async def list_contexts(stream: Stream) -> Message:
    return {"items": [context.describe() for context in _contexts.values()]}


@operation("code.interrupt")
async def interrupt(stream: Stream, name: str) -> None:
    if cell := _find(name).running:
        cell.interrupt("interrupted")


@operation("code.cancel")
async def cancel(stream: Stream, id: str) -> None:
    if id in _cells:
        _cells[id].interrupt("interrupted")


@operation("code.restart")
async def restart(stream: Stream, name: str) -> Message:
    context = _find(name)
    await context.stop()
    await context.start()
    context.state_lost = False
    return context.describe()


@operation("code.delete")
async def delete(stream: Stream, name: str) -> None:
    context = _contexts.pop(_find(name).name)
    await context.stop()
