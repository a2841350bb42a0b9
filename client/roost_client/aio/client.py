"""The object that a program starts with."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, Self

import httpx

from roost_client.aio.api import AsyncApi
from roost_client.aio.images import AsyncImages
from roost_client.aio.snapshots import AsyncSnapshots
from roost_client.aio.volumes import AsyncVolumes
from roost_client.aio.workspaces import AsyncWorkspaces
from roost_client.credentials import Credentials
from roost_client.models import Json

_CONNECT_TIMEOUT_S = 15


class AsyncRoost:
    """A client for one Roost, which threads or tasks may share."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = 5,
        max_retry_wait_s: float = 60,
        timeout_s: float | None = None,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        """Take the address and key from the arguments, else ROOST_URL and ROOST_API_KEY, else `roost login`.

        A request is sent again at most `retries` times, with at most `max_retry_wait_s` of pauses in all.
        `timeout_s` is how long a connection may be silent. By default there is no limit, since the server has a
        deadline for all that it does. `http` is an httpx client to use instead, which its owner closes.
        """
        credentials = Credentials.find(url, api_key)
        self._owns_http = http is None
        http = http or httpx.AsyncClient(
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s or _CONNECT_TIMEOUT_S, _CONNECT_TIMEOUT_S)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),  # a long command holds one
        )
        self._api = AsyncApi(credentials, http, retries, max_retry_wait_s)
        self.url = credentials.url
        self.workspaces = AsyncWorkspaces(self._api)
        self.snapshots = AsyncSnapshots(self._api)
        self.volumes = AsyncVolumes(self._api, "/volumes")
        self.images = AsyncImages(self._api, "/images")

    async def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, *, params: Mapping[str, Any] | None = None
    ) -> Json:
        """Call any route below /api/v1, and return its JSON. Only a GET counts as safe to repeat."""
        return await self._api.call(method.upper(), path, body, params=params or {})

    def paginate(self, path: str, /, **params: Any) -> AsyncIterator[Json]:
        """Yield the items of any list below /api/v1, as JSON."""
        return self._api.pages(path, **params)

    async def close(self) -> None:
        """Close the connections. Workspaces and commands go on."""
        if self._owns_http:
            await self._api.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
