"""The guest's TCP ports and Unix sockets. Nothing here leads out of the guest."""

import asyncio
import ipaddress
import os
import socket
import struct
from typing import NamedTuple

from guest import process_tree, users, wire
from guest.registry import Refusal, operation
from guest.stream import Stream, splice
from guest.wire import Message

_LISTEN = b"0A"
_LOOPBACK = ("127.0.0.1", "::1")
_CONNECT_TIMEOUT_S = 10
_MAX_LISTED = 1000


class Listener(NamedTuple):
    port: int
    address: str
    inode: int


@operation("ports.list", counts="nothing")
async def list_ports(stream: Stream) -> Message:
    return {"items": await asyncio.to_thread(_describe_listeners)}


@operation("ports.dial", counts="use")
async def dial(stream: Stream, port: int, host: str = "localhost") -> None:
    if not 0 < port < 2**16:
        raise Refusal("EINVAL", "A port is from 1 to 65535.")
    connection = await _connect_any(_addresses(host, port), port)
    if not connection and host == "localhost":  # a server may be bound to one of the guest's other addresses
        connection = await _connect_any(_bound_addresses(port), port)
    if not connection:
        raise Refusal("ECONNREFUSED", f"Nothing in the workspace listens on port {port}.")
    await _carry(stream, *connection)


@operation("ports.dial_socket", counts="use")
async def dial_socket(stream: Stream, path: str) -> None:
    """Connect the stream to a Unix socket, with the rights of the workspace's user."""
    user = users.lookup()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        with users.acting_as(user):
            connection.connect(users.resolve(path, user))
        await _carry(stream, *await asyncio.open_connection(sock=connection.dup(), limit=wire.CHUNK_BYTES))


async def _carry(stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await stream.note({"connected": True})
        await splice(stream, reader, writer)
    finally:
        writer.close()


def _addresses(host: str, port: int) -> tuple[str, ...]:
    if host == "localhost":
        return _LOOPBACK
    try:
        if ipaddress.ip_address(host).is_loopback or host in _bound_addresses(port):
            return (host,)
    except ValueError:
        pass
    raise Refusal("EINVAL", f"{host} is not the workspace itself. Use localhost.")


def _bound_addresses(port: int) -> tuple[str, ...]:
    return tuple({each.address for each in _listeners() if each.port == port} - {"0.0.0.0", "::"})


async def _connect_any(
    addresses: tuple[str, ...], port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
    for address in addresses:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await asyncio.open_connection(address, port, limit=wire.CHUNK_BYTES)
        except TimeoutError:
            raise Refusal("ETIMEDOUT", f"The server on port {port} does not accept connections.") from None
        except OSError:
            continue
    return None


def _listeners() -> list[Listener]:
    found = []
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        for row in map(bytes.split, process_tree.read("net", table).splitlines()[1:]):
            if row[3] == _LISTEN:
                digits, port = row[1].split(b":")
                words = (struct.pack("=I", int(digits[start : start + 8], 16)) for start in range(0, len(digits), 8))
                found.append(Listener(int(port, 16), socket.inet_ntop(family, b"".join(words)), int(row[9])))
    return sorted(found)


def _describe_listeners() -> list[Message]:
    """List the listening ports with their processes, leaving out the agent's own."""
    listeners = _listeners()
    owners: dict[str, int] = {}
    for pid, _, target in process_tree.descriptors() if listeners else ():
        owners.setdefault(target, pid)
    items = []
    for port, address, inode in listeners[:_MAX_LISTED]:
        if (owner := owners.get(f"socket:[{inode}]")) != os.getpid():
            name = process_tree.name(owner) if owner else None
            items.append({"port": port, "address": address, "pid": owner, "process": name})
    return items
