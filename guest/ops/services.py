"""Commands that the agent keeps running. `setup` says which there are."""

import asyncio
import os
import signal
import time
from contextlib import suppress

from guest import logs, pipes, process_tree, processes, tasks, timers, users
from guest.registry import Refusal, at_setup, operation
from guest.stream import Stream
from guest.wire import Message

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30
_HEALTHY_S = 10
_GRACE_S = 5


class Service:
    def __init__(self, definition: Message, predecessor: "Service | None") -> None:
        self.definition = definition
        self.log: logs.Log = predecessor.log if predecessor else logs.Log()
        self._facts: Message = {"pid": None, "restarts": 0, "exit_code": None, "message": "", "started_at": None}
        self._wanted = True
        self._interrupt = asyncio.Event()
        earlier = predecessor._task if predecessor else None
        self._task: asyncio.Task[None] = tasks.background(self._keep_running(earlier))

    def record(self) -> Message:
        state = "running" if self._facts["pid"] else "waiting"
        return {"name": self.definition["name"], "state": state, "log_bytes": self.log.size, **self._facts}

    def restart(self) -> None:
        self._interrupt.set()

    def stop(self) -> asyncio.Task[None]:
        self._wanted = False
        self._interrupt.set()
        return self._task

    async def _keep_running(self, predecessor: asyncio.Task[None] | None) -> None:
        if predecessor:  # it may hold the port
            await predecessor
        pause_s = _FIRST_PAUSE_S
        while self._wanted:
            self._interrupt.clear()
            began = time.monotonic()
            try:
                await self._run_once()
            except (Refusal, OSError) as error:
                self._facts["message"] = f"It could not be started. {error}"
            if self._interrupt.is_set() or time.monotonic() - began > _HEALTHY_S:
                pause_s = _FIRST_PAUSE_S
            timer = timers.Timer(pause_s, self._interrupt.set)  # which never fires during a shutdown
            await self._interrupt.wait()
            timer.cancel()
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)
            self._facts["restarts"] += 1

    async def _run_once(self) -> None:
        definition = self.definition
        user = users.lookup(definition.get("user"))
        ours, theirs = pipes.pipe(user)
        reader = pipes.Reader(ours, self.log.append)
        try:
            process = processes.spawn(
                definition["command"],
                user=user,
                cwd=definition.get("cwd"),
                env=definition.get("env"),
                fds={1: theirs, 2: theirs},
            )
        finally:
            os.close(theirs)
        self._facts.update(pid=process.pid, started_at=time.time(), message="")
        interrupted = asyncio.create_task(self._interrupt.wait())
        first_of: list[asyncio.Future] = [process.exited, interrupted]
        await asyncio.wait(first_of, return_when=asyncio.FIRST_COMPLETED)
        interrupted.cancel()
        process_tree.send(process_tree.find([process.mark]), signal.SIGTERM)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_S):
                await process.wait()
                await asyncio.shield(reader.ended)
        process.kill()  # what it left behind would be in the way of its next run
        self._facts.update(exit_code=processes.exit_code(await process.wait()), pid=None)


_services: dict[str, Service] = {}


@at_setup
def apply(settings: Message) -> None:
    wanted = {definition["name"]: definition for definition in settings.get("services", [])}
    for name in _services.keys() - wanted.keys():
        removed = _services.pop(name)
        removed.stop().add_done_callback(lambda _, log=removed.log: log.delete())  # type: ignore[misc]
    for name, definition in wanted.items():
        current = _services.get(name)
        if current is None or current.definition != definition:
            if current:
                current.stop()
            _services[name] = Service(definition, current)


@operation("services.list", counts="nothing")
async def list_services(stream: Stream) -> Message:
    return {"items": [service.record() for service in _services.values()]}


@operation("services.logs", counts="nothing")
async def read_log(stream: Stream, name: str, offset: int | None = None, limit_bytes: int = 2**16) -> Message:
    service = _find(name)
    offset = max(service.log.size - limit_bytes, 0) if offset is None else offset
    return {**service.log.page(offset, limit_bytes), "running": service.record()["state"] == "running"}


@operation("services.restart", counts="use")
async def restart(stream: Stream, name: str) -> None:
    _find(name).restart()


def _find(name: str) -> Service:
    if name not in _services:
        raise Refusal("unknown_service", f"There is no service named {name}.")
    return _services[name]
