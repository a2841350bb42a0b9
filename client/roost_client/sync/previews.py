# Generated from ../aio/previews.py by scripts/generate-sync. Edit that file.
"""Links to the servers that run in a workspace."""

from collections.abc import Iterator

from roost_client.models import Port, Preview
from roost_client.sync.api import Routes
from roost_client.wire import id_of, new_id, route


class Previews(Routes):
    """A workspace's previews."""

    def create(self, port: int, *, expires_in_s: int | None = None) -> Preview:
        """Make a link to a port that anyone who has it can open, by default for a day."""
        body = {"port": port} if expires_in_s is None else {"port": port, "expires_in_s": expires_in_s}
        return Preview(self._api.call("POST", f"{self._path}/previews", body, key=new_id()))

    def list(self) -> Iterator[Preview]:
        """Yield the links."""
        for item in self._api.pages(f"{self._path}/previews"):
            yield Preview(item)

    def delete(self, preview: str | Preview) -> None:
        """End a link."""
        self._api.call("DELETE", self._path + route("previews", id_of(preview)), idempotent=True)

    def ports(self) -> Iterator[Port]:
        """Yield the ports that something listens on, each with an address for members of the team."""
        for item in self._api.pages(f"{self._path}/ports", limit=None):
            yield Port(item)
