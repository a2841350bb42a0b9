"""Roost's WebSockets, where binary frames are bytes and text frames are JSON notices."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from roost_client import errors, wire
from roost_client.aio import _io
from roost_client.aio.api import AsyncApi
from roost_client.models import Json

# No deadline for a ping's answer, which can be stuck behind input that a command has not read yet.
_OPTIONS: Json = {"compression": None, "max_size": None, "open_timeout": 30, "close_timeout": 1, "ping_timeout": None}


class AsyncSocket:
    """An open socket of a workspace."""

    def __init__(self, connection: _io.Connection, url: str, request_id: str) -> None:
        self._connection, self._url, self._request_id = connection, url, request_id

    @classmethod
    async def open(cls, api: AsyncApi, workspace_path: str, path: str) -> Self:
        """Connect to `path` below a workspace."""
        url, request_id = api.credentials.url, wire.new_id()
        address = f"ws{url.removeprefix('http')}/ws{workspace_path}{path}"
        headers = api.credentials.headers | {"X-Request-Id": request_id}
        try:
            return cls(await _io.connect(address, additional_headers=headers, **_OPTIONS), url, request_id)
        except (OSError, WebSocketException) as cause:
            if isinstance(cause, InvalidStatus):
                if cause.response.headers.get("Content-Type") == "application/json":
                    refusal = json.loads(cause.response.body)
                    raise errors.from_json(refusal, request_id, cause.response.status_code) from None
                await api.call("GET", workspace_path)  # any other refusal gives no reason, and this does
            raise errors.connection_failed(url, cause, request_id) from cause

    async def send(self, message: bytes | Json) -> None:
        """Send bytes or a notice."""
        with self._connection_errors():
            await self._connection.send(message if isinstance(message, bytes) else json.dumps(message))

    async def receive(self, timeout_s: float | None = None) -> bytes | Json:
        """Return the next bytes or notice. An `error` notice is raised, and so is TimeoutError."""
        with self._connection_errors():
            message = await _io.receive(self._connection, timeout_s)
        if isinstance(message, bytes):
            return message
        if (notice := json.loads(message))["type"] == "error":
            raise errors.from_json(notice, self._request_id)
        return notice

    async def close(self) -> None:
        """Close the socket."""
        await _io.close(self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def failed(self, cause: object) -> errors.ConnectionFailed:
        """Make the error that says that this socket has broken."""
        return errors.connection_failed(self._url, cause, self._request_id)

    @contextmanager
    def _connection_errors(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosed as cause:
            raise self.failed(cause) from cause
