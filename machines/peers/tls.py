"""Mutual TLS with pinned certificates. The service that a connection is for is its ALPN protocol."""

import asyncio
import hashlib
import socket
import ssl
from collections.abc import Iterable
from functools import cache
from urllib.parse import urlsplit

from machines.network import authority

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

DEFAULT_PORT = 8443
HANDSHAKE_TIMEOUT_S = 10
BUFFER_BYTES = 2**18
_SILENCE_S = 12
"""A connection whose other end is silent for this long is closed. A database lock that it held ends with it."""


class UnexpectedPeerError(OSError):
    """The other end is not the host that was expected."""


def split(address: str) -> tuple[str, int]:
    """Split HOST or HOST:PORT into a host and a port. Raises ValueError for anything else."""
    parts = urlsplit(f"//{address}")
    if not parts.hostname or parts.netloc != address or parts.username is not None or parts.port == 0:
        raise ValueError(f"{address!r} is not HOST or HOST:PORT")
    return parts.hostname, parts.port or DEFAULT_PORT


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def fingerprint(certificate: str) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()


def peer_fingerprint(writer: asyncio.StreamWriter) -> str:
    """The fingerprint of the other end's certificate, or nothing if it showed none."""
    shown = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    return hashlib.sha256(shown).hexdigest() if shown else ""


def server_context(identity: str, services: Iterable[str]) -> ssl.SSLContext:
    """Make a context that also accepts clients with no certificate.

    A machine that is joining has none yet, so the caller decides by `peer_fingerprint`.
    """
    context = _context(ssl.PROTOCOL_TLS_SERVER, identity, services)
    context.verify_mode, context.num_tickets = ssl.CERT_OPTIONAL, 0
    return context


async def connect(address: str, expected: str, service: str, identity: str = "") -> Streams:
    """Connect to a service of another host.

    Nothing is sent unless the other end has the certificate whose fingerprint is `expected`.
    """
    async with asyncio.timeout(HANDSHAKE_TIMEOUT_S):
        context = _client_context(identity, service)
        reader, writer = await asyncio.open_connection(*split(address), ssl=context, limit=BUFFER_BYTES)
    if peer_fingerprint(writer) != expected:
        writer.transport.abort()
        raise UnexpectedPeerError(f"{address} showed another certificate than the expected one")
    watch_for_silence(writer)
    return reader, writer


def watch_for_silence(writer: asyncio.StreamWriter) -> None:
    """Have a connection closed when its other end stops answering keep-alive probes.

    TCP_USER_TIMEOUT is not used here: it would also end a stream whose reader has merely paused.
    """
    connection = writer.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SILENCE_S // 4)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _SILENCE_S // 4)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)


def limit_unacknowledged(writer: asyncio.StreamWriter) -> None:
    """Have a connection closed when sent data stays unacknowledged.

    Keep-alive probes are not sent while data is on its way. Only for a service whose reader never pauses.
    """
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_S * 1000)


@cache
def _client_context(identity: str, service: str) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_CLIENT, identity, [service])
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # `connect` checks the pin instead
    return context


def _context(protocol: int, identity: str, services: Iterable[str]) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols(list(services))
    if identity:
        authority.load(context, identity)
    return context
