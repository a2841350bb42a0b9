"""Sets up a microVM's network card over netlink, since an image need not have `ip`."""

import errno
import os
import socket
import struct

from guest.wire import Message

_NAME = "eth0"
_NEW_LINK, _NEW_ADDRESS, _DELETE_ADDRESS, _NEW_ROUTE = 16, 20, 21, 24
_REQUEST_WITH_ACK, _CREATE_OR_REPLACE = 0x5, 0x500
_IFF_UP, _NO_DUPLICATE_CHECK = 0x1, 0x2
_LOCAL_ADDRESS, _OUTPUT_INTERFACE, _GATEWAY = 2, 4, 5
_MAIN_TABLE, _STATIC, _UNICAST = 254, 4, 1


def configure(link: Message, before: Message) -> None:
    index = socket.if_nametoindex(_NAME)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        _ask(kernel, _NEW_LINK, struct.pack("4xiII", index, _IFF_UP, _IFF_UP))
        for address in set(before.get("addresses", ())) - set(link["addresses"]):  # those of a fork's origin
            _ask(kernel, _DELETE_ADDRESS, _address(index, address))
        for address in link["addresses"]:
            _ask(kernel, _NEW_ADDRESS, _address(index, address), _CREATE_OR_REPLACE)
        for gateway in link["gateways"]:
            family, packed = _parse(gateway)
            route = struct.pack("B3xBBxB4x", family, _MAIN_TABLE, _STATIC, _UNICAST)
            route += _attribute(_GATEWAY, packed) + _attribute(_OUTPUT_INTERFACE, struct.pack("i", index))
            _ask(kernel, _NEW_ROUTE, route, _CREATE_OR_REPLACE)


def _address(index: int, with_prefix: str) -> bytes:
    address, _, prefix = with_prefix.partition("/")
    family, packed = _parse(address)
    return struct.pack("BBBxi", family, int(prefix), _NO_DUPLICATE_CHECK, index) + _attribute(_LOCAL_ADDRESS, packed)


def _parse(address: str) -> tuple[int, bytes]:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.inet_pton(family, address)


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value


def _ask(kernel: socket.socket, kind: int, body: bytes, flags: int = 0) -> None:
    kernel.send(struct.pack("IHH8x", 16 + len(body), kind, _REQUEST_WITH_ACK | flags) + body)
    code = -struct.unpack_from("16xi", kernel.recv(4096))[0]
    if code not in (0, errno.EADDRNOTAVAIL):  # an address that is gone already
        raise OSError(code, os.strerror(code), _NAME)
