"""A host's peer gateway: it carries Unix sockets to and from the other hosts, for those on the roster alone."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from machines.peers import tls
from machines.peers.tls import Streams
from machines.sweeps import guarded

log = logging.getLogger(__name__)

Message = dict[str, Any]
RELAY, QUESTION = "relay", "question"
_MAX_QUESTION_BYTES = 16384


@dataclass(frozen=True)
class Peer:
    id: str
    address: str
    certificate: str
    admitted: bool = True
    """If not, it can still ask questions, and so learn why."""
    reachable: bool = True

    @cached_property
    def fingerprint(self) -> str:
        return tls.fingerprint(self.certificate)


class PeerGateway:
    def __init__(
        self, identity: str, services: Mapping[str, Path], answer: Callable[[Peer | None, Message], Awaitable[Message]]
    ) -> None:
        """Offer the local sockets in `services` to other hosts.

        `answer` gets their questions, also those of unknown hosts.
        """
        self._identity, self._services, self._answer = identity, services, answer
        self._context = tls.server_context(identity, [*services, QUESTION])
        self._roster: dict[str, Peer] = {}
        self._open: dict[asyncio.StreamWriter, tuple[Peer, str]] = {}

    async def listen(self, address: str) -> None:
        await asyncio.start_server(
            self._accept,
            *tls.split(address),
            ssl=self._context,
            ssl_handshake_timeout=tls.HANDSHAKE_TIMEOUT_S,
            limit=tls.BUFFER_BYTES,
            backlog=1024,
        )

    async def forward(self, socket: Path, peer_id: str, service: str) -> None:
        """Forward connections on `socket` to a service of another host."""

        async def accept(*local: Any) -> None:
            try:
                if (peer := self._roster.get(peer_id)) and peer.admitted:
                    far = await tls.connect(peer.address, peer.fingerprint, service, self._identity)
                    await self._carry(peer, service, far, local)
            except OSError as error:
                log.info("Could not reach the %s of %s: %r", service, peer_id, error)
            finally:
                local[1].close()

        await asyncio.start_unix_server(accept, socket, limit=tls.BUFFER_BYTES, backlog=1024)
        socket.chmod(0o660)

    def set_roster(self, peers: Iterable[Peer]) -> None:
        """Replace the list of known hosts.

        This cuts the connections of those that are no longer admitted, and the relay streams to those that are lost.
        """
        known, self._roster = self._roster, {}
        for peer in peers:
            with guarded("trust the certificate of the host", peer.id):
                if peer.id not in known or known[peer.id].certificate != peer.certificate:
                    self._context.load_verify_locations(cadata=peer.certificate)
                self._roster[peer.id] = peer
        for writer, (then, service) in self._open.items():
            now = self._roster.get(then.id)
            newly_lost = now and known[now.id].reachable and not now.reachable and service == RELAY
            if not now or not now.admitted or now.certificate != then.certificate or newly_lost:
                writer.transport.abort()

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        service, shown = writer.get_extra_info("ssl_object").selected_alpn_protocol(), tls.peer_fingerprint(writer)
        peer = next((each for each in self._roster.values() if each.fingerprint == shown), None)
        try:
            tls.watch_for_silence(writer)
            if service == QUESTION:
                await self._reply(peer, reader, writer)
            elif peer and peer.admitted and service in self._services:
                local = await asyncio.open_unix_connection(self._services[service], limit=tls.BUFFER_BYTES)
                await self._carry(peer, service, (reader, writer), local)
        except (OSError, ValueError) as error:
            log.info("A connection for %s failed: %r", service, error)
        finally:
            writer.close()

    async def _reply(self, peer: Peer | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        line = await asyncio.wait_for(reader.readline(), tls.HANDSHAKE_TIMEOUT_S)
        if len(line) <= _MAX_QUESTION_BYTES and isinstance(question := json.loads(line), dict):
            writer.write(json.dumps(await self._answer(peer, question)).encode() + b"\n")

    async def _carry(self, peer: Peer, service: str, far: Streams, local: Streams) -> None:
        """Copy bytes both ways until either end closes.

        No service here needs a half-closed connection, which TLS cannot give.
        """
        if service != RELAY:
            tls.limit_unacknowledged(far[1])
        self._open[far[1]] = (peer, service)
        pumps = [asyncio.create_task(_pump(far[0], local[1])), asyncio.create_task(_pump(local[0], far[1]))]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._open[far[1]]
            for pump, (_, writer) in zip(pumps, (far, local), strict=True):
                pump.cancel()
                writer.close()


async def ask(address: str, expected: str, question: Message, identity: str = "") -> Message:
    """Send another host one question, and return its answer. Raises OSError if none comes."""
    reader, writer = await tls.connect(address, expected, QUESTION, identity)
    try:
        writer.write(json.dumps(question).encode() + b"\n")
        if not (line := await asyncio.wait_for(reader.readline(), 60)):
            raise ConnectionResetError("it closed the connection, as it does for a host that it does not know")
        return json.loads(line)
    finally:
        writer.transport.abort()


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(tls.BUFFER_BYTES):
            writer.write(data)
            await writer.drain()
