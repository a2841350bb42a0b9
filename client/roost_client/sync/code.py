# Generated from ../aio/code.py by scripts/generate-sync. Edit that file.
"""Code cells, which run in a Jupyter kernel in the workspace."""

from collections.abc import Iterator
from contextlib import closing
from typing import Unpack

from roost_client import options
from roost_client.models import CodeContext, CodeEvent, CodeResult
from roost_client.sync.api import Routes
from roost_client.wire import Request, new_id, route


class Code(Routes):
    """A workspace's interpreter. It needs the image `code`, or `ipykernel` in another image."""

    def run(self, code: str, *, idempotency_key: str | None = None, **settings: Unpack[options.Cell]) -> CodeResult:
        """Run a cell, whose variables stay for the next. What it raises is the result's `error`."""
        body = {"code": code, **settings}
        return CodeResult(self._api.call("POST", self._path, body, key=idempotency_key or new_id()))

    def stream(
        self, code: str, *, idempotency_key: str | None = None, **settings: Unpack[options.Cell]
    ) -> Iterator[CodeEvent]:
        """Run a cell once iteration starts, and yield its events up to `end`. A dropped connection is resumed."""
        request = Request("POST", f"{self._path}/stream", {"code": code, **settings}, key=idempotency_key or new_id())
        with closing(self._api.follow(lambda: request, replays=True)) as events:
            for event in events:
                yield CodeEvent(event)
                if event["type"] == "end":
                    return

    def contexts(self) -> Iterator[CodeContext]:
        """Yield the kernels. Each language has one of its own name, which is made on first use."""
        for item in self._api.pages(f"{self._path}/contexts", limit=None):
            yield CodeContext(item)

    def create_context(self, **settings: Unpack[options.NewContext]) -> CodeContext:
        """Start another kernel. Give its name to a cell as `context`."""
        return CodeContext(self._api.call("POST", f"{self._path}/contexts", settings))

    def interrupt(self, context: str = "python") -> None:
        """Interrupt the running cell, and keep the variables."""
        self._api.call("POST", self._path + route("contexts", context, "interrupt"))

    def restart(self, context: str = "python") -> CodeContext:
        """Start a kernel afresh, which forgets every variable."""
        return CodeContext(self._api.call("POST", self._path + route("contexts", context, "restart")))

    def delete_context(self, context: str) -> None:
        """End a kernel."""
        self._api.call("DELETE", self._path + route("contexts", context))
