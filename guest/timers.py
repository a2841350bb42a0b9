"""Timers that stand still while the workspace is suspended, which the clocks of some runtimes do not."""

import asyncio
from collections.abc import Callable

from guest.registry import at_quiesce, at_setup
from guest.wire import Message

_timers: set["Timer"] = set()
_suspended = asyncio.Event()


class Timer:
    def __init__(self, delay_s: float, callback: Callable[[], object]) -> None:
        self._left_s, self._callback = delay_s, callback
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.TimerHandle | None = None
        _timers.add(self)
        if not _suspended.is_set():
            self.resume()

    def resume(self) -> None:
        self._handle = self._handle or self._loop.call_later(self._left_s, self._fire)

    def pause(self) -> None:
        if self._handle:
            self._left_s = self._handle.when() - self._loop.time()
            self._handle.cancel()
            self._handle = None

    def cancel(self) -> None:
        self.pause()
        _timers.discard(self)

    def _fire(self) -> None:
        self.cancel()
        self._callback()


@at_quiesce
def _pause_all() -> None:
    _suspended.set()
    for timer in _timers:
        timer.pause()


@at_setup
def _resume_all(settings: Message) -> None:
    _suspended.clear()
    for timer in _timers:
        timer.resume()
