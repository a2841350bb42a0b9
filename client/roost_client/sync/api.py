# Generated from ../aio/api.py by scripts/generate-sync. Edit that file.
"""Sending requests: with retries, in pages, and as streams that resume."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx

from roost_client import errors, wire
from roost_client.credentials import Credentials
from roost_client.models import Json, Model
from roost_client.retries import Retries
from roost_client.sync import _io
from roost_client.wire import Request

_PAGE_ITEMS = 1000
_HEALTHY_STREAM_S = 10


class Api:
    """One Roost's REST API."""

    def __init__(self, credentials: Credentials, http: httpx.Client, retries: int, max_wait_s: float) -> None:
        self.credentials, self.http = credentials, http
        self._retries, self._max_wait_s = retries, max_wait_s

    def call(self, method: str, path: str, body: Any = None, **more: Any) -> Json:
        """Send a request and return its JSON. `more` holds the other fields of a `Request`."""
        response = self.send(Request(method, path, body, **more))
        return {} if response.status_code == 204 else wire.json_of(response)

    def pages(self, path: str, /, **params: Any) -> Iterator[Json]:
        """Yield a list's items, and fetch each page when it is needed."""
        params = {"limit": _PAGE_ITEMS, **params}
        while True:
            page = self.call("GET", path, params=params)
            for item in page["items"]:
                yield item
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    def send(self, request: Request, *, stream: bool = False) -> httpx.Response:
        """Send a request until it succeeds or may not be repeated. With `stream`, the reply's body is left unread."""
        retries = Retries(request, self._retries, self._max_wait_s)
        while True:
            try:
                return self._attempt(request, stream)
            except errors.RoostError as error:
                if request.method == "DELETE" and retries.maybe_done and isinstance(error, errors.NotFound):
                    return httpx.Response(204)  # the attempt whose reply was lost has deleted it
                _io.sleep(retries.pause_after(error))

    @contextmanager
    def reading(self, response: httpx.Response) -> Iterator[None]:
        """Guard the reading of a streamed reply, and close it afterwards."""
        with closing(response):
            with self._connection_errors(wire.request_id_of(response)):
                yield

    def events(self, response: httpx.Response) -> Generator[Json, None]:
        """Yield the JSON lines of a streamed reply. Readers stop at its last event, so running out is an error."""
        request_id, held = wire.request_id_of(response), bytearray()
        with self.reading(response):
            for chunk in response.iter_bytes():  # httpx's own lines also break at U+2028, which JSON allows
                held += chunk
                if b"\n" not in chunk:
                    continue
                *lines, held = held.split(b"\n")
                for line in lines:
                    if (event := wire.json_of(response, bytes(line))).get("type") == "error":
                        raise errors.from_json(event, request_id)
                    yield event
        raise errors.connection_failed(self.credentials.url, "the stream ended early", request_id)

    def follow(self, resume: Callable[[], Request], *, replays: bool = False) -> Generator[Json, None]:
        """Yield events across dropped connections. `resume` makes the request for the rest.

        If it `replays` the stream from the start instead, the events that were seen already are left out.
        """
        retries, seen = Retries(resume(), self._retries, self._max_wait_s), 0
        while True:
            response = self.send(resume(), stream=True)
            opened_at, to_skip = time.monotonic(), seen if replays else 0
            try:
                with closing(self.events(response)) as events:
                    for event in events:
                        if (to_skip := to_skip - 1) >= 0:
                            continue
                        seen += 1
                        if event.get("type") != "started":
                            retries.reset()
                        yield event
            except errors.RoostError as error:
                if time.monotonic() - opened_at > _HEALTHY_STREAM_S:
                    retries.reset()  # a proxy may close a quiet stream any number of times
                _io.sleep(retries.pause_after(error))

    def _attempt(self, request: Request, stream: bool) -> httpx.Response:
        request_id = wire.new_id()
        built = self.http.build_request(
            request.method,
            f"{self.credentials.url}/api/v1{request.path}",
            params=request.query() or None,
            headers=self.credentials.headers | request.headers(request_id),
            content=_io.produce(request.upload.chunks()) if request.upload else request.content(),
        )
        with self._connection_errors(request_id):
            response = self.http.send(built, stream=stream)
            if response.is_success:
                if not stream and wire.is_cut(response):
                    raise httpx.ReadError("the reply was cut short")
                return response
            with closing(response):
                response.read()
        raise wire.error_of(response)

    @contextmanager
    def _connection_errors(self, request_id: str) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as cause:
            error = errors.connection_failed(self.credentials.url, cause, request_id)
            error.sent = not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
            raise error from cause


class Routes:
    """The routes below one path."""

    def __init__(self, api: Api, path: str = "") -> None:
        self._api, self._path = api, path


class Handle(Model):
    """An object on the server: its fields as last seen, and the path that acts on it."""

    _KEY = "id"

    def __init__(self, api: Api, collection: str, raw: Json) -> None:
        super().__init__(raw)
        self._api, self._collection = api, collection

    @property
    def _path(self) -> str:
        return self._collection + wire.route(self.raw[self._KEY])

    def __repr__(self) -> str:
        shown = (f"{name}={self.raw[name]!r}" for name in ("id", "name", "state", "command") if name in self.raw)
        return f"{type(self).__name__}({', '.join(shown)})"
