"""What the operator decides for every guest on a host, in the variables ROOST_EGRESS_OPEN and ROOST_EGRESS_CLOSE."""

import os
import re
import socket
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_network

from machines.errors import MachineError
from machines.network import addresses
from machines.network.addresses import Address, Network

_RTM_NEWROUTE, _RTM_GETROUTE, _RTA_DST, _RTN_UNICAST = 24, 26, 1, 1
_METADATA = {addresses.parse(text) for text in ("100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254")}


@dataclass(frozen=True)
class Range:
    network: Network
    port: int | None = None

    def holds(self, address: Address, port: int | None) -> bool:
        return address in self.network and (port is None or self.port in (None, port))


@dataclass(frozen=True)
class Perimeter:
    opened: tuple[Range, ...] = ()
    closed: tuple[Range, ...] = ()
    public_addresses: set[Address] = field(default_factory=set)
    """What Roost's URL resolves to. Behind address translation they lead to this host, though it has none of them."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Perimeter":
        return cls(_ranges(environ, "ROOST_EGRESS_OPEN"), _ranges(environ, "ROOST_EGRESS_CLOSE"))

    def admits(self, address: Address, port: int | None = None) -> bool:
        """Whether guests may reach this address and port. With no port, whether any of its ports is open."""
        if any(each.holds(address, port) and (port or not each.port) for each in self.closed):
            return False
        openings = [each.network for each in self.opened if each.holds(address, port)]
        if any(network.num_addresses == 1 for network in openings):
            return True
        # These open only one by one: whoever opens 10.0.0.0/8 for a mirror does not mean this host's database.
        if address.is_loopback or address.is_link_local or address.is_unspecified or address in _METADATA:
            return False
        if address in self.public_addresses:
            return False
        return (bool(openings) or addresses.is_public(address)) and not is_this_host(address)


def is_this_host(address: Address) -> bool:
    """Whether an address is this host's own.

    The routing table is asked each time, as addresses come and go. No packet is sent.
    """
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    route = struct.pack("BB10xHH", family, address.max_prefixlen, 4 + len(address.packed), _RTA_DST) + address.packed
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(route), _RTM_GETROUTE, 1) + route)
        answer, route_type = struct.unpack_from("4xH17xB", kernel.recv(4096))
    return bool(answer == _RTM_NEWROUTE and route_type != _RTN_UNICAST)


def _ranges(environ: Mapping[str, str], variable: str) -> tuple[Range, ...]:
    ranges = []
    for text in environ.get(variable, "").replace(",", " ").split():
        with_port = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", text)
        network, port = (with_port[1] or with_port[2], int(with_port[3])) if with_port else (text, None)
        try:
            if port is not None and not 0 < port < 2**16:
                raise ValueError(port)
            ranges.append(Range(ip_network(network, strict=False), port))
        except ValueError:
            forms = "Write it like 10.1.0.0/16, 10.1.2.3:443 or [fd00::1]:443."
            raise MachineError(f"{variable}: {text!r} is not an address range. {forms}") from None
    return tuple(ranges)
