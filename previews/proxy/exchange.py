"""What HTTP requests and WebSockets share on their way to a guest."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from common.errors import RoostError
from common.streams import Scope

Headers = list[tuple[bytes, bytes]]

HOP_BY_HOP = {
    b"connection",
    b"expect",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}


class BadGateway(RoostError):
    """The server in the workspace failed, not Roost."""

    status, code = 502, "bad_gateway"


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers, named in lower case, that are meant for the far end and not for this hop."""
    headers = list(headers)
    dropped = set(HOP_BY_HOP)
    for name, value in headers:
        if name == b"connection":
            dropped |= {word.strip() for word in value.lower().split(b",")} - {b"host", b"content-length"}
        elif name == b"transfer-encoding":
            dropped.add(b"content-length")  # the chunks decide the length, whatever this claims
    return [(name, value) for name, value in headers if name not in dropped]


def target(scope: Scope) -> bytes:
    return scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")


async def first_of(*jobs: Coroutine[Any, Any, None]) -> None:
    """Run them together until one ends, and end as it did."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()
