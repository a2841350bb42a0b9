"""Decides where one guest's connections may go."""

import asyncio
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from machines.network import addresses
from machines.network.addresses import Address
from machines.network.egress.dialer import Dialer
from machines.network.egress.journal import Journal
from machines.network.egress.resolver import Resolver, Unanswered
from machines.network.egress.routes import Refused, Route, Target
from machines.network.perimeter import Perimeter
from machines.network.policy import Policy

_REMEMBERED_ANSWERS = 4096
_NAMES_PER_ADDRESS = 4


@dataclass(frozen=True)
class Shared:
    """What all guests share."""

    perimeter: Perimeter = field(default_factory=Perimeter.from_environment)
    resolver: Resolver = field(default_factory=Resolver)
    dialer: Dialer = field(default_factory=Dialer)
    journal: Journal = field(default_factory=Journal)


class PolicyEnforcer:
    def __init__(self, guest_id: str, policy: Policy, shared: Shared) -> None:
        self.id = guest_id
        self.policy = policy
        self.shared = shared
        self._names: dict[Address, list[str]] = {}
        self._in_use: dict[asyncio.Task[object], Route] = {}

    def change(self, policy: Policy) -> None:
        self.policy = policy
        for task, route in self._in_use.items():
            if not self._permits(route):
                task.cancel()

    @contextmanager
    def using(self, route: Route) -> Iterator[None]:
        """Note that the calling task uses a route, so that a new policy which forbids it ends the task."""
        if not self._permits(route):  # it changed while the route was being found
            raise Refused(self.policy.refusal(route.name))
        task = asyncio.current_task()
        assert task
        self._in_use[task] = route
        try:
            yield
        finally:
            del self._in_use[task]

    def note(self, host: str, port: int | None, protocol: str, reason: str = "") -> None:
        self.shared.journal.note(self.id, host, port, protocol, reason)

    async def answer(self, name: str) -> list[Address]:
        """The addresses to tell the guest for a name, which from then on stand for that name."""
        route = await self._resolve(name, None)
        usable = [address for address in route if not (address.is_loopback or address.is_link_local)]
        answer = usable or [addresses.STAND_INS[int.from_bytes(hashlib.sha256(name.encode()).digest()[:2])]]
        for address in answer:
            others = [other for other in self._names.pop(address, []) if other != name]
            self._names[address] = [name, *others][:_NAMES_PER_ADDRESS]
        while len(self._names) > _REMEMBERED_ANSWERS:
            del self._names[next(iter(self._names))]
        return answer

    def name_of(self, address: Address | None) -> str | None:
        """The name that the guest last resolved to this address, preferring one that is still permitted."""
        names = self._names.get(address, []) if address else []
        return next((name for name in names if self.policy.permits(name)), names[0] if names else None)

    async def route(self, target: Target) -> Route:
        """Decide where a connection may go, or raise `Refused`.

        A name opens only the addresses that the proxy resolves it to, whatever address the guest dialled.
        """
        name, address, port = target.name, target.address, target.port
        if address is not None:
            admitted = self.shared.perimeter.admits(address, port) and address not in addresses.STAND_INS
            needs_name = name and (self.policy.secrets_for(name) or self.shared.dialer.sends_names)
            if admitted and self.policy.permits(None, address) and self.policy.permits(name, address):
                known = name in self._names.get(address, ())
                if not needs_name or not self.policy.permits(name):
                    return Route(name if known else None, (address,), port)
            elif name is None:
                raise Refused(self.policy.refusal(None, address) if admitted else "closed_range")
        assert name
        try:
            found = await self._resolve(name, port)
        except Unanswered:
            raise Refused("unknown_name") from None
        return Route(name, tuple(sorted(found, key=lambda each: each != address)), port)

    async def _resolve(self, name: str, port: int | None) -> list[Address]:
        if not self.policy.permits(name):  # before any query, since a name can itself carry data out
            raise Refused(self.policy.refusal(name))
        upstream_may_know = self.shared.dialer.sends_names and "." in name
        try:
            found = await self.shared.resolver.addresses(name)
        except Unanswered:
            if not upstream_may_know:
                raise
            found = []
        if not found:
            if upstream_may_know:
                return []
            raise Refused("unknown_name")
        admitted = [address for address in found if self.shared.perimeter.admits(address, port)]
        # An upstream that is given the name could pick any of its addresses.
        if not admitted or (upstream_may_know and admitted != found):
            raise Refused("closed_range")
        if permitted := [address for address in admitted if self.policy.permits(name, address)]:
            return permitted
        raise Refused("denied")

    def _permits(self, route: Route) -> bool:
        return all(self.policy.permits(route.name, address) for address in route.addresses or [None])
