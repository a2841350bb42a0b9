"""The addresses on a guest's link, and those that no guest may reach."""

import hashlib
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

# Every link is alone in its namespace, so all use the same addresses and saved memory fits on any of them.
GATEWAY_MAC, GUEST_MAC = "02:72:6f:6f:73:01", "02:72:6f:6f:73:02"
GATEWAY_V4, GUEST_V4, PREFIX_V4 = "198.18.0.1", "198.18.0.2", 30
GATEWAY_V6, GUEST_V6, PREFIX_V6 = "fd72:6f6f:7374::1", "fd72:6f6f:7374::2", 64

STAND_INS = IPv4Network("198.19.0.0/16")
"""What DNS answers for a name whose real address is unknown, or would mean something else inside a guest."""
PRIVATE_NETWORKS = IPv6Network("fd72:6f6f:7374:8000::/64")

# Spelt out, because `is_global` differs between patch releases of Python.
CLOSED: tuple[Network, ...] = tuple(
    ip_network(text)
    for text in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24"),
        *("203.0.113.0/24", "224.0.0.0/3"),
        "168.63.129.16/32",  # Azure's host services, at an address that looks public
        *("::/3", "4000::/2", "8000::/1"),  # all but global unicast, so NAT64 and mapped IPv4 too
        *("2001::/23", "2002::/16"),  # Teredo and 6to4 lead to any IPv4 address
        *("2001:db8::/32", "3fff::/20"),
    )
)


def parse(address: str | bytes | Address) -> Address:
    """Read an address, taking an IPv4 address in IPv6 form as IPv4. Raises ValueError for what is no address."""
    parsed = ip_address(address)
    return (parsed.ipv4_mapped or IPv6Address(parsed.packed)) if isinstance(parsed, IPv6Address) else parsed


def is_public(address: str | Address) -> bool:
    parsed = parse(address)
    return not any(parsed in network for network in CLOSED)


def private_address(machine_id: str) -> IPv6Address:
    """A machine's address on whichever private network it joins."""
    return PRIVATE_NETWORKS[int.from_bytes(hashlib.sha256(machine_id.encode()).digest()[:8])]
