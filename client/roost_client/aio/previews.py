"""Links to the servers that run in a workspace."""

from collections.abc import AsyncIterator

from roost_client.aio.api import AsyncRoutes
from roost_client.models import Port, Preview
from roost_client.wire import id_of, new_id, route


class AsyncPreviews(AsyncRoutes):
    """A workspace's previews."""

    async def create(self, port: int, *, expires_in_s: int | None = None) -> Preview:
        """Make a link to a port that anyone who has it can open, by default for a day."""
        body = {"port": port} if expires_in_s is None else {"port": port, "expires_in_s": expires_in_s}
        return Preview(await self._api.call("POST", f"{self._path}/previews", body, key=new_id()))

    async def list(self) -> AsyncIterator[Preview]:
        """Yield the links."""
        async for item in self._api.pages(f"{self._path}/previews"):
            yield Preview(item)

    async def delete(self, preview: str | Preview) -> None:
        """End a link."""
        await self._api.call("DELETE", self._path + route("previews", id_of(preview)), idempotent=True)

    async def ports(self) -> AsyncIterator[Port]:
        """Yield the ports that something listens on, each with an address for members of the team."""
        async for item in self._api.pages(f"{self._path}/ports", limit=None):
            yield Port(item)
