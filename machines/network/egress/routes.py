"""Where a guest asks to go, where the proxy then goes, and why it may not."""

from dataclasses import dataclass

from machines.network import addresses
from machines.network.addresses import Address
from machines.network.policy import domain

REASONS = {
    "network_off": "The workspace's network mode is none.",
    "not_allowed": "It is not on the workspace's allow list.",
    "denied": "It is on the workspace's deny list.",
    "closed_range": "It is an internal address, which only Roost's operator can open.",
    "unnamed": "On ports 80 and 443 a connection must give its domain, in SNI or Host.",
    "host_mismatch": "The request's Host is not the name that TLS was opened for.",
    "plain_http": "The request holds a secret, which goes only over HTTPS unless the secret allows plain HTTP.",
    "not_tcp": "Only TCP leaves a workspace.",
    "too_many": "The workspace has too many connections open.",
    "unknown_name": "The name does not resolve.",
    "unreachable": "It did not take the connection.",
    "bad_certificate": "Its certificate could not be verified, so no secret was sent.",
    "upstream_refused": "The host's own proxy refused it. If that proxy judges by name, the operator must set "
    "ROOST_EGRESS_UPSTREAM_RESOLVES.",
}
FAILURES = {"unknown_name", "unreachable", "bad_certificate", "upstream_refused"}
"""The reasons for which a connection that was allowed does not come about."""


@dataclass(frozen=True)
class Target:
    """Where a guest asks to go. The name and the address both come from the guest, and are untrusted."""

    name: str | None
    address: Address | None
    port: int

    @classmethod
    def of_host(cls, host: str, port: int) -> "Target":
        """Make a target of a name or an address. Raises ValueError if `host` is neither."""
        name = domain(host)
        return cls(name, None if name else addresses.parse(host), port)

    @property
    def host(self) -> str:
        return self.name or str(self.address)


@dataclass(frozen=True)
class Route:
    name: str | None
    """Set only if the proxy itself resolved it to `addresses`."""
    addresses: tuple[Address, ...]
    """To be tried in turn. Empty if only the upstream proxy can resolve the name."""
    port: int


class Refused(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(REASONS[reason])
        self.reason = reason
