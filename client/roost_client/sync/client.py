# Generated from ../aio/client.py by scripts/generate-sync. Edit that file.
"""The object that a program starts with."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import httpx

from roost_client.credentials import Credentials
from roost_client.models import Json
from roost_client.sync.api import Api
from roost_client.sync.images import Images
from roost_client.sync.snapshots import Snapshots
from roost_client.sync.volumes import Volumes
from roost_client.sync.workspaces import Workspaces

_CONNECT_TIMEOUT_S = 15


class Roost:
    """A client for one Roost, which threads or tasks may share."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = 5,
        max_retry_wait_s: float = 60,
        timeout_s: float | None = None,
        http: httpx.Client | None = None,
    ) -> None:
        """Take the address and key from the arguments, else ROOST_URL and ROOST_API_KEY, else `roost login`.

        A request is sent again at most `retries` times, with at most `max_retry_wait_s` of pauses in all.
        `timeout_s` is how long a connection may be silent. By default there is no limit, since the server has a
        deadline for all that it does. `http` is an httpx client to use instead, which its owner closes.
        """
        credentials = Credentials.find(url, api_key)
        self._owns_http = http is None
        http = http or httpx.Client(
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s or _CONNECT_TIMEOUT_S, _CONNECT_TIMEOUT_S)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),  # a long command holds one
        )
        self._api = Api(credentials, http, retries, max_retry_wait_s)
        self.url = credentials.url
        self.workspaces = Workspaces(self._api)
        self.snapshots = Snapshots(self._api)
        self.volumes = Volumes(self._api, "/volumes")
        self.images = Images(self._api, "/images")

    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, *, params: Mapping[str, Any] | None = None
    ) -> Json:
        """Call any route below /api/v1, and return its JSON. Only a GET counts as safe to repeat."""
        return self._api.call(method.upper(), path, body, params=params or {})

    def paginate(self, path: str, /, **params: Any) -> Iterator[Json]:
        """Yield the items of any list below /api/v1, as JSON."""
        return self._api.pages(path, **params)

    def close(self) -> None:
        """Close the connections. Workspaces and commands go on."""
        if self._owns_http:
            self._api.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
