"""Requests and replies as they cross HTTP, for the sync and the async client alike."""

import json
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx

from roost_client import errors, local_files, local_folders
from roost_client.local_files import LocalPath, OnProgress
from roost_client.models import Json, Model
from roost_client.options import Labels


@dataclass(frozen=True)
class Upload:
    """A body that is sent as it is read."""

    chunks: Callable[[], Iterator[bytes]]
    repeatable: bool = True
    """False for a source that can be read only once, such as a pipe."""

    @classmethod
    def of(cls, source: LocalPath | IO[bytes], on_progress: OnProgress | None, exclude: Sequence[str] = ()) -> "Upload":
        """Send a file's bytes, or a folder as a tar."""
        if not isinstance(source, str | os.PathLike):
            return cls(lambda: local_files.counted(local_files.chunks_of(source), None, on_progress), repeatable=False)
        path = Path(source)
        if stat.S_ISDIR((status := path.stat()).st_mode):
            return cls(lambda: local_files.counted(local_folders.pack(path, exclude), None, on_progress))
        regular = stat.S_ISREG(status.st_mode)
        total_bytes = status.st_size if regular else None
        return cls(lambda: local_files.counted(local_files.read(path), total_bytes, on_progress), repeatable=regular)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """Below /api/v1."""
    body: Mapping[str, Any] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    upload: Upload | None = None
    key: str | None = None
    """An idempotency key. Give one only to a route that honours it, since it lets the request be repeated."""
    idempotent: bool = False
    """Whether doing it twice leaves the same as doing it once."""

    @property
    def safe_to_repeat(self) -> bool:
        return self.method == "GET" or self.idempotent or self.key is not None

    def query(self) -> Json:
        """Return the parameters, less those that are None."""
        return {name: value for name, value in self.params.items() if value is not None}

    def content(self) -> bytes | None:
        """Return the body as JSON."""
        return None if self.body is None else json.dumps(self.body, default=_as_json).encode()

    def headers(self, request_id: str) -> dict[str, str]:
        """Return the headers of one attempt."""
        headers = {"X-Request-Id": request_id}
        if self.body is not None or self.upload:
            headers["Content-Type"] = "application/octet-stream" if self.upload else "application/json"
        if self.key:
            headers["Idempotency-Key"] = self.key
        return headers


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON")


def new_id() -> str:
    """Make an idempotency key or a request's id."""
    return secrets.token_hex(16)


def route(*parts: object) -> str:
    """Join the parts of a path. Names may hold any character."""
    return "".join(f"/{quote(str(part), safe='').replace('.', '%2E')}" for part in parts)


def id_of(thing: str | Model) -> str:
    """Return an object's id, or the name or id that was given in its place."""
    return thing.raw["id"] if isinstance(thing, Model) else thing


def selectors(labels: Labels) -> list[str]:
    """Write labels as the API's `label` filter."""
    if isinstance(labels, Mapping):
        return [f"{key}={value}" for key, value in labels.items()]
    return [labels] if isinstance(labels, str) else list(labels)


def request_id_of(response: httpx.Response) -> str:
    """Return the id that the server logged, or else the one that was sent."""
    return response.headers.get("x-request-id") or response.request.headers["x-request-id"]


def json_of(response: httpx.Response, data: bytes | None = None) -> Json:
    """Parse a reply's body, or one line of it."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(response.content if data is None else data), dict):
            return parsed
    raise _foreign(response)


def is_cut(response: httpx.Response) -> bool:
    """Say whether JSON stops short. HTTP cannot, if a proxy marks the end of a reply only by closing."""
    headers = response.headers
    if "content-length" in headers or "transfer-encoding" in headers or "json" not in headers.get("content-type", ""):
        return False
    try:
        response.json()
    except ValueError:
        return response.status_code != 204
    return False


def error_of(response: httpx.Response) -> errors.RoostError:
    """Make the error for a reply that is not a success."""
    try:
        error = errors.from_json(response.json(), request_id_of(response), response.status_code)
    except (ValueError, KeyError, TypeError):
        error = _foreign(response)
    if (wait_s := _retry_after_s(response.headers.get("retry-after", ""))) is not None:
        error.retry_after_s = wait_s
    return error


def _foreign(response: httpx.Response) -> errors.RoostError:
    """Make the error for a reply that is not Roost's. A proxy's 429 or 503 means what Roost's would."""
    status, url = response.status_code, response.request.url
    moved = f" It leads to {response.headers['location']}." if "location" in response.headers else ""
    return {429: errors.RateLimited, 503: errors.Unavailable}.get(status, errors.BadReply)(
        f"{url.scheme}://{url.netloc.decode()}{url.path} answered {status}, and not as Roost does.{moved}",
        status=status,
        request_id=request_id_of(response),
    )


def _retry_after_s(header: str) -> float | None:
    """Read seconds, or a date."""
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
