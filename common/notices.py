"""Wake-ups between processes, over PostgreSQL's NOTIFY so that each is sent if and when its transaction commits.

A notice only says "look again": subscribers read the facts from the database.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection

log = logging.getLogger(__name__)

CHANNEL = "roost"


def publish(*topics: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, topic) FROM unnest(%s::text[]) AS topic", [CHANNEL, list(topics)])


class Subscription:
    def __init__(self) -> None:
        self._noticed = asyncio.Event()

    def wake(self) -> None:
        self._noticed.set()

    async def wait(self, timeout_s: float | None = None) -> bool:
        """Whether a notice has come since the last wait, or comes within the timeout."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._noticed.wait()
        noticed = self._noticed.is_set()
        self._noticed.clear()
        return noticed


class _Listener:
    """The one listening connection of an event loop."""

    def __init__(self) -> None:
        self.subscriptions: defaultdict[str, set[Subscription]] = defaultdict(set)
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        parameters = connection.get_connection_params()
        del parameters["cursor_factory"]
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(autocommit=True, **parameters) as listening:
                    await listening.execute(f"LISTEN {CHANNEL}")
                    self._wake(*self.subscriptions)  # for whatever was sent while nobody listened
                    async for notice in listening.notifies():
                        self._wake(notice.payload)
            except psycopg.OperationalError as error:
                log.warning("Not receiving notices: %s", error)
                await asyncio.sleep(0.5)

    def _wake(self, *topics: str) -> None:
        for topic in topics:
            for subscription in self.subscriptions.get(topic, ()):
                subscription.wake()


_listeners: WeakKeyDictionary[asyncio.AbstractEventLoop, _Listener] = WeakKeyDictionary()


@contextlib.asynccontextmanager
async def subscribe(*topics: str) -> AsyncIterator[Subscription]:
    """Receive the notices on these topics while the block runs.

    Subscribe first and read the database second, so that no change falls between the two.
    """
    loop = asyncio.get_running_loop()
    if loop not in _listeners:
        _listeners[loop] = _Listener()
    subscriptions = _listeners[loop].subscriptions
    subscription = Subscription()
    for topic in topics:
        subscriptions[topic].add(subscription)
    try:
        yield subscription
    finally:
        for topic in set(topics):
            subscriptions[topic].discard(subscription)
            if not subscriptions[topic]:
                del subscriptions[topic]
