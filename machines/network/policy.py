"""What one guest may reach, apart from the ranges that are closed to all."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_network
from typing import Any, Literal, get_args

from machines.network.addresses import Address, Network

Mode = Literal["none", "allowlist", "public"]
MODES: tuple[Mode, ...] = get_args(Mode)
"""From the most closed to the most open."""

_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?"
# Some resolvers read a name that ends in a number as an address.
_NAME = re.compile(rf"({_LABEL}\.)*(?!(\d+|0x[0-9a-f]*)\Z){_LABEL}")
_MAX_NAME_CHARACTERS = 253


def domain(text: str) -> str | None:
    """A name in the one form in which names are compared, or None if it is no name."""
    name = text.lower().removesuffix(".")
    return name if len(name) <= _MAX_NAME_CHARACTERS and _NAME.fullmatch(name) else None


def rule(text: str) -> str:
    """A domain, `*.domain`, an address or a CIDR in its one form. Raises ValueError with advice."""
    text = text.strip().lstrip("\ufeff")
    try:
        return str(ip_network(text, strict=False))
    except ValueError:
        pass
    wildcard = "*." if text.startswith("*.") else ""
    try:
        name = domain(text.removeprefix(wildcard).encode("idna").decode())
    except UnicodeError:
        name = None
    if name is None:
        forms = "Write it like example.com, *.example.com or 203.0.113.0/24, with no scheme, port or path."
        raise ValueError(f"{text[:80]!r} is neither a domain nor an address range. {forms}")
    return wildcard + name


class Rules:
    """A list of domains and ranges, as `rule` returns them.

    `*.example.com` covers names at any depth below example.com, but not itself.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self.domains = {entry for entry in entries if "/" not in entry}
        self.networks: list[Network] = [ip_network(entry) for entry in entries if "/" in entry]

    def cover(self, name: str | None, address: Address | None = None) -> bool:
        if name:
            wildcards = (f"*{name[dot.start() :]}" for dot in re.finditer(r"\.", name))
            if not self.domains.isdisjoint([name, *wildcards]):
                return True
        return address is not None and any(address in network for network in self.networks)


@dataclass(frozen=True)
class BoundSecret:
    placeholder: str
    value: str = field(repr=False)
    domains: list[str]
    allow_http: bool = False
    """Whether it may also be sent without TLS."""


@dataclass(frozen=True)
class Policy:
    """A guest's network mode, lists and secrets.

    In `allowlist` mode `deny` holds the exceptions to `allow`; in `public` mode it is the other way round.
    """

    mode: Mode
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    secrets: list[BoundSecret] = field(default_factory=list)
    authority: str = field(default="", repr=False)
    """The CA's key and certificate as PEM, if there are secrets."""
    private_network: str = ""
    """The same for all members of one, and for nobody else."""
    hostname: str = ""
    """What the other members call this one."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Policy":
        fields: dict[str, Any] = data | {"secrets": [BoundSecret(**secret) for secret in data["secrets"]]}
        return cls(**fields)

    @cached_property
    def _allowed(self) -> Rules:
        return Rules(self.allow)

    @cached_property
    def _denied(self) -> Rules:
        return Rules(self.deny)

    def permits(self, name: str | None, address: Address | None = None) -> bool:
        """Whether the policy allows a name or an address.

        Given both, the address must be one that the name resolved to.
        """
        allowed, denied = self._allowed.cover(name, address), self._denied.cover(name, address)
        return {"none": False, "allowlist": allowed and not denied, "public": allowed or not denied}[self.mode]

    def refusal(self, name: str | None, address: Address | None = None) -> str:
        """The reason to give for what is not permitted."""
        if self.mode == "none":
            return "network_off"
        return "denied" if self._denied.cover(name, address) else "not_allowed"

    @property
    def inspects_names(self) -> bool:
        """Whether the name in a connection's first bytes can change what happens to it."""
        return self.mode != "public" or bool(self._denied.domains or self.secrets)

    def secrets_for(self, name: str | None) -> list[BoundSecret]:
        return [secret for secret in self.secrets if Rules(secret.domains).cover(name)]
