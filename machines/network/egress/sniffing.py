"""Tells from a client's first bytes what it speaks, and for TLS which name it asks for."""

import re
import ssl
from dataclasses import dataclass
from typing import Literal

from machines.network.egress.channel import Channel, read
from machines.network.policy import domain

_MAX_BYTES = 64 * 2**10
_REQUEST = re.compile(rb"[A-Z-]+ [^ \r\n]+ HTTP/1\.")
_START_OF_REQUEST = re.compile(rb"[A-Z-]*( [^ \r\n]*( [HTP/1]*)?)?")
_TLS_HANDSHAKE = b"\x16"


@dataclass(frozen=True)
class Sniffed:
    protocol: Literal["http", "tls", "ssh", "tcp"]
    name: str | None = None


class _Hello:
    """Finds the server name in a TLS ClientHello.

    OpenSSL does the parsing, split records included, and is stopped once it has the name.
    """

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def __init__(self) -> None:
        self._received = ssl.MemoryBIO()
        self._server = self.context.wrap_bio(self._received, ssl.MemoryBIO(), server_side=True)

    def feed(self, data: bytes) -> Sniffed | None:
        self._received.write(data)
        try:
            self._server.do_handshake()
        except ssl.SSLWantReadError:
            return None
        except ssl.SSLError:
            pass
        return Sniffed("tls", domain(vars(self._server).get("asked_for") or ""))


def _note_name(server: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int:
    vars(server)["asked_for"] = name
    return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE


_Hello.context.sni_callback = _note_name


async def sniff(client: Channel) -> Sniffed:
    """Read until the client's protocol is known. What was read is put back, also after a cancellation."""
    seen, hello = b"", None
    try:
        while len(seen) < _MAX_BYTES and (data := await read(client)):
            seen += data
            if seen.startswith(_TLS_HANDSHAKE):
                hello = hello or _Hello()
                if sniffed := hello.feed(data):
                    return sniffed
            elif seen.startswith(b"SSH-2.0-"):
                return Sniffed("ssh")
            elif _REQUEST.match(seen):
                return Sniffed("http")
            elif not _START_OF_REQUEST.fullmatch(seen):
                break
        return Sniffed("tcp")
    finally:
        client.unread(seen)
