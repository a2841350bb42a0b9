"""Looks names up as the host does, in /etc/hosts and then in DNS, but with no search domains and no threads."""

import asyncio
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import dns.asyncresolver
import dns.exception
import dns.resolver
import dns.rrset
from dns.rdatatype import RdataType

from machines.errors import MachineError
from machines.network import addresses
from machines.network.addresses import Address

_HOSTS, _RESOLV_CONF = Path("/etc/hosts"), Path("/etc/resolv.conf")
_TIMEOUT_S = 4
_CACHED_ANSWERS = 4096


class Unanswered(Exception):
    """No name server gave an answer, not even that the name does not exist."""


class Resolver:
    def __init__(self) -> None:
        self._servers = tuple(os.environ.get("ROOST_EGRESS_DNS", "").replace(",", " ").split())
        try:
            for server in self._servers:
                addresses.parse(server)
        except ValueError as error:
            raise MachineError(f"ROOST_EGRESS_DNS: {error}.") from None

    async def addresses(self, name: str) -> list[Address]:
        """Look up a name's IPv4 addresses, or its IPv6 ones if it has none.

        A guest sees every connect succeed, so it could not fall back from one to the other itself.
        """
        if listed := _hosts(_changed_at(_HOSTS)).get(name):
            return [address for address in listed if address.version == 4] or listed
        found = await self.records(name, RdataType.A) or await self.records(name, RdataType.AAAA)
        return [addresses.parse(record.address) for record in found or ()]

    async def every_address(self, name: str) -> set[Address]:
        """Look up a name's addresses of both families, in /etc/hosts and in DNS too."""
        found = await asyncio.gather(self.records(name, RdataType.A), self.records(name, RdataType.AAAA))
        from_dns = (addresses.parse(record.address) for records in found for record in records or ())
        return {*_hosts(_changed_at(_HOSTS)).get(name, ()), *from_dns}

    async def records(self, name: str, kind: RdataType) -> dns.rrset.RRset | None:
        try:
            client = _client(self._servers, _changed_at(_RESOLV_CONF))
            return (await client.resolve(f"{name}.", kind, raise_on_no_answer=False, lifetime=_TIMEOUT_S)).rrset
        except dns.resolver.NXDOMAIN:
            return None
        except dns.exception.DNSException as error:
            raise Unanswered from error


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


@lru_cache(1)
def _client(servers: tuple[str, ...], _version: int) -> dns.asyncresolver.Resolver:
    client = dns.asyncresolver.Resolver(str(_RESOLV_CONF), configure=not servers)
    client.nameservers = servers or client.nameservers
    client.cache = dns.resolver.LRUCache(_CACHED_ANSWERS)
    return client


@lru_cache(1)
def _hosts(version: int) -> dict[str, list[Address]]:
    table: dict[str, list[Address]] = {}
    for line in _HOSTS.read_text("utf-8-sig", "replace").lower().splitlines() if version else ():
        with suppress(ValueError):
            address, *names = line.partition("#")[0].split()
            for name in names:
                table[name] = [*table.get(name, ()), addresses.parse(address)]
    return table
