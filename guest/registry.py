"""How the modules in `guest.ops` offer operations, and hook into the agent's life."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from guest.stream import Stream
from guest.wire import Message

Handler = Callable[..., Awaitable[Message | None]]
Counts = Literal["work", "use", "nothing"]
F = TypeVar("F", bound=Callable[..., Any])


class Refusal(Exception):
    """An operation's failure, which reaches the host as a `GuestError`.

    So does an `OSError`, with its errno's name as the code.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Operation:
    handler: Handler
    counts: Counts
    accepted: frozenset[str] | None
    required: frozenset[str]

    async def run(self, stream: Stream, args: Message) -> Message:
        """Call the handler with the arguments that it takes.

        Nulls, and arguments that only a newer agent knows, are left out.
        """
        names = args.keys() if self.accepted is None else args.keys() & self.accepted
        given = {name: args[name] for name in names if args[name] is not None}
        if missing := self.required - given.keys():
            raise Refusal("EINVAL", f"These arguments are missing: {', '.join(sorted(missing))}.")
        return await self.handler(stream, **given) or {}


operations: dict[str, Operation] = {}


def operation(name: str, counts: Counts = "work") -> Callable[[F], F]:
    """Register `async def handler(stream, argument, ...)`. It is cancelled when its caller goes away.

    `work` keeps the workspace awake while it runs, `use` restarts the idle timer whenever bytes pass.
    """

    def register(handler: F) -> F:
        _, *parameters = inspect.signature(handler).parameters.values()
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        accepted = frozenset(each.name for each in named) if named == parameters else None
        required = frozenset(each.name for each in named if each.default is each.empty)
        operations[name] = Operation(handler, counts, accepted, required)
        return handler

    return register


class Hook:
    """A decorator that collects functions, plain or async, to be called in the order of their import."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., Any]] = []

    def __call__(self, function: F) -> F:
        self._functions.append(function)
        return function

    async def run(self, *args: Any) -> None:
        for function in self._functions:
            if inspect.isawaitable(outcome := function(*args)):
                await outcome


at_start = Hook()
"""Once, before the first request."""
at_setup = Hook()
"""With the arguments of each `setup`, once `workspace.current` has them and before services start."""
at_quiesce = Hook()
