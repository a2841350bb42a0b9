"""Reads which packets a gateway namespace's rules refused, from the kernel's netfilter log."""

import socket
import struct
from collections.abc import Iterator

from machines.network import addresses
from machines.network.addresses import Address
from machines.network.ruleset import LOG_GROUP

_NETLINK_NETFILTER = 12
_CONFIGURE = 0x401
_COMMAND, _MODE, _PAYLOAD = 1, 2, 9
_BIND, _COPY_PACKET = 1, 2
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}


def subscribe() -> socket.socket:
    """Open the log, as root inside the gateway namespace. Reading the socket then takes no privilege."""
    log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    body = struct.pack("!2xH", LOG_GROUP) + struct.pack("HHB3x", 5, _COMMAND, _BIND)
    body += struct.pack("HH4xB3x", 10, _MODE, _COPY_PACKET)
    log.send(struct.pack("IHH8x", 16 + len(body), _CONFIGURE, 1) + body)
    return log


def parse(message: bytes) -> Iterator[tuple[str, Address, int | None]]:
    """The protocol, destination and port of the packet in a message, if it holds one."""
    offset = 20
    while offset + 4 <= len(message):
        length, kind = struct.unpack_from("HH", message, offset)
        packet = message[offset + 4 : offset + length]
        offset += max(4, (length + 3) & ~3)
        if kind != _PAYLOAD or len(packet) < 20:
            continue
        if packet[0] >> 4 == 4:
            number, destination, rest = packet[9], packet[16:20], packet[(packet[0] & 15) * 4 :]
        elif len(packet) >= 40:
            number, destination, rest = packet[6], packet[24:40], packet[40:]
        else:
            continue
        protocol = _PROTOCOLS.get(number, "other")
        yield protocol, addresses.parse(destination), int.from_bytes(rest[2:4]) if protocol in ("tcp", "udp") else None
