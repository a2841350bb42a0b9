"""Keeps guests from the addresses that Roost's own URL resolves to."""

import asyncio
import logging
from typing import NoReturn
from urllib.parse import urlsplit

from machines.network import addresses
from machines.network.egress.resolver import Resolver, Unanswered
from machines.network.perimeter import Perimeter
from machines.network.policy import domain

log = logging.getLogger(__name__)

_EVERY_S = 10


class PublicAddress:
    def __init__(self, url: str, perimeter: Perimeter, resolver: Resolver) -> None:
        self._host = (urlsplit(url).hostname or "localhost").encode("idna").decode()
        self._perimeter, self._resolver = perimeter, resolver

    async def close(self) -> None:
        """Close what the URL resolves to now. Earlier answers stay closed, since DNS may give a few at a time."""
        closed, name = self._perimeter.public_addresses, domain(self._host)
        try:
            if name is None:
                closed.add(addresses.parse(self._host))
            elif not f".{name}".endswith(".localhost"):
                closed |= await self._resolver.every_address(name)
        except (Unanswered, ValueError):
            log.info("Could not look up %s, to close its addresses to guests.", self._host)

    async def keep_closed(self) -> NoReturn:
        while True:
            await asyncio.sleep(_EVERY_S)
            await self.close()
