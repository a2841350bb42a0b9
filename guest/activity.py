"""What keeps the workspace awake."""

import time

busy: dict[object, str] = {}
"""A description of each piece of work in progress, by its owner."""

_last_use = time.monotonic()


def touch() -> None:
    global _last_use
    _last_use = time.monotonic()


def begin(owner: object, description: str) -> None:
    busy[owner] = description[:200]


def finish(owner: object) -> None:
    if busy.pop(owner, None) is not None:
        touch()


def idle_s() -> float:
    return 0.0 if busy else time.monotonic() - _last_use
