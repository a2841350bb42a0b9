"""Database work from async code."""

import asyncio
import contextvars
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from django.db import connection

from common import clients
from common.fair_pool import FairPool

P = ParamSpec("P")
T = TypeVar("T")

_threads = FairPool("db", threads=16, per_owner=4)


async def db(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` in a thread, and hand its connection back to the pool.

    Django's own async ORM keeps a connection until the request ends, so a few dozen requests that wait on guests
    would drain the pool; Channels' helper shares one thread among all sockets. Teams take turns at the threads.
    """

    def run() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            connection.close()

    return await asyncio.wrap_future(_threads.submit(clients.owner(), partial(contextvars.copy_context().run, run)))
