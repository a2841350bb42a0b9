"""Whose request or socket the running code serves, so that what is shared can be shared out by team."""

from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID


@dataclass
class Client:
    address: str
    team_id: UUID | None = None
    identified: bool = False
    """Whether `team_id` has been established, and is not a guess from an earlier request."""
    by_credential: bool = False
    """Whether a key or a session established it. Anyone may visit a team's public preview, with any headers."""

    @property
    def owner(self) -> Hashable:
        """Whose share its work comes out of. Until its team is known, that is its address."""
        return self.team_id or self.address


current: ContextVar[Client | None] = ContextVar("client", default=None)


def owner() -> Hashable:
    """Return whose share the running code uses, or None outside a request."""
    client = current.get()
    return client.owner if client else None


def identify(team_id: UUID, *, by_credential: bool = True) -> None:
    """Charge the rest of this request to a team, unless it has one. This grants nothing, and works in any thread."""
    if (client := current.get()) and not client.identified:
        client.team_id, client.identified, client.by_credential = team_id, True, by_credential
