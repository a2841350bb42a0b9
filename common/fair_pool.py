"""A pool of threads at which owners, such as teams, take turns."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_Job = tuple[Future[Any], Callable[[], Any]]


class FairPool:
    """Runs jobs in threads. No owner gets all of them, and a free one goes to the owner that has the fewest.

    Each owner's jobs start in order. The owner None is Roost itself, which may use every thread.
    """

    def __init__(self, name: str, threads: int, per_owner: int) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._threads, self._per_owner = threads, per_owner
        self._lock = threading.Lock()
        self._running: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[_Job]] = {}
        """Whoever has waited longest for a turn comes first."""

    def submit(self, owner: Hashable, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.setdefault(owner, deque()).append((future, job))
            self._start_next()
        return future

    def close(self) -> None:
        """Start no more jobs, whether they wait already or come later."""
        with self._lock:
            self._threads = 0

    def join(self) -> None:
        """Wait for the jobs that run. Close the pool first."""
        self._executor.shutdown()

    def _start_next(self) -> None:
        ready = [owner for owner in self._waiting if owner is None or self._running[owner] < self._per_owner]
        if ready and self._running.total() < self._threads:
            owner = min(ready, key=self._running.__getitem__)
            jobs = self._waiting.pop(owner)
            self._running[owner] += 1
            future, job = jobs.popleft()
            self._executor.submit(self._run, owner, future, job)
            if jobs:
                self._waiting[owner] = jobs

    def _run(self, owner: Hashable, future: Future[T], job: Callable[[], T]) -> None:
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        with self._lock:
            self._running -= Counter([owner])
            if owner in self._waiting:
                self._waiting[owner] = self._waiting.pop(owner)
            self._start_next()
