"""Code cells, which run in a Jupyter kernel in the workspace."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Unpack

from roost_client import options
from roost_client.aio.api import AsyncRoutes
from roost_client.models import CodeContext, CodeEvent, CodeResult
from roost_client.wire import Request, new_id, route


class AsyncCode(AsyncRoutes):
    """A workspace's interpreter. It needs the image `code`, or `ipykernel` in another image."""

    async def run(
        self, code: str, *, idempotency_key: str | None = None, **settings: Unpack[options.Cell]
    ) -> CodeResult:
        """Run a cell, whose variables stay for the next. What it raises is the result's `error`."""
        body = {"code": code, **settings}
        return CodeResult(await self._api.call("POST", self._path, body, key=idempotency_key or new_id()))

    async def stream(
        self, code: str, *, idempotency_key: str | None = None, **settings: Unpack[options.Cell]
    ) -> AsyncIterator[CodeEvent]:
        """Run a cell once iteration starts, and yield its events up to `end`. A dropped connection is resumed."""
        request = Request("POST", f"{self._path}/stream", {"code": code, **settings}, key=idempotency_key or new_id())
        async with aclosing(self._api.follow(lambda: request, replays=True)) as events:
            async for event in events:
                yield CodeEvent(event)
                if event["type"] == "end":
                    return

    async def contexts(self) -> AsyncIterator[CodeContext]:
        """Yield the kernels. Each language has one of its own name, which is made on first use."""
        async for item in self._api.pages(f"{self._path}/contexts", limit=None):
            yield CodeContext(item)

    async def create_context(self, **settings: Unpack[options.NewContext]) -> CodeContext:
        """Start another kernel. Give its name to a cell as `context`."""
        return CodeContext(await self._api.call("POST", f"{self._path}/contexts", settings))

    async def interrupt(self, context: str = "python") -> None:
        """Interrupt the running cell, and keep the variables."""
        await self._api.call("POST", self._path + route("contexts", context, "interrupt"))

    async def restart(self, context: str = "python") -> CodeContext:
        """Start a kernel afresh, which forgets every variable."""
        return CodeContext(await self._api.call("POST", self._path + route("contexts", context, "restart")))

    async def delete_context(self, context: str) -> None:
        """End a kernel."""
        await self._api.call("DELETE", self._path + route("contexts", context))
