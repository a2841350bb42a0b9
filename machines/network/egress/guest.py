"""The sockets and tasks that serve one guest."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from anyio import IncompleteRead
from anyio.streams.buffered import BufferedByteReceiveStream

from machines.network import refusals
from machines.network.egress import connections, nameserver
from machines.network.egress.channel import BROKEN, Channel, readable
from machines.network.egress.enforcer import PolicyEnforcer

MAX_CONNECTIONS = 512
"""Open connections and unanswered DNS queries of one guest."""
ASSURED_CONNECTIONS = 16
"""What a guest may still open when the proxy runs short of descriptors."""
_DNS_IDLE_S = 10

log = logging.getLogger(__name__)

Handler = Callable[[PolicyEnforcer, Channel], Awaitable[None]]


@dataclass
class Capacity:
    """Connections that all guests together may still open before each is held to its assured share."""

    spare: int


class Guest:
    def __init__(
        self, enforcer: PolicyEnforcer, capacity: Capacity, find_peer: nameserver.FindPeer, link: int | None
    ) -> None:
        self.enforcer = enforcer
        self.link = link
        """Identifies the gateway namespace that its sockets are in."""
        self._capacity = capacity
        self._find_peer = find_peer
        self._sockets: list[socket.socket] = []
        self._listening: list[asyncio.Task[None]] = []
        self._working: set[asyncio.Task[None]] = set()

    def listen_in_gateway(
        self, tcp: socket.socket, dns_tcp: socket.socket, dns_udp: socket.socket, refused: socket.socket
    ) -> None:
        self._watch(tcp, lambda: self._accept(tcp, connections.diverted))
        self._watch(dns_tcp, lambda: self._accept(dns_tcp, self._answer_stream))
        self._watch(dns_udp, lambda: self._take_query(dns_udp))
        self._watch(refused, lambda: self._note_refusal(refused))

    def listen_as_proxy(self, listener: socket.socket) -> None:
        self._watch(listener, lambda: self._accept(listener, connections.proxied))

    def listen_for_job(self, proxy: socket.socket, diverted: socket.socket) -> None:
        self.listen_as_proxy(proxy)
        self._watch(diverted, lambda: self._accept(diverted, connections.diverted))

    async def close(self) -> None:
        tasks = [*self._listening, *self._working]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for each in self._sockets:
            each.close()

    def _watch(self, watched: socket.socket, take: Callable[[], None]) -> None:
        async def take_each() -> None:
            while True:
                await readable(watched)
                try:
                    take()
                except BlockingIOError:
                    pass
                except OSError as error:  # out of descriptors, say
                    log.warning("guest %s: %s", self.enforcer.id, error)
                    await asyncio.sleep(1)

        watched.setblocking(False)
        self._sockets.append(watched)
        self._listening.append(asyncio.create_task(take_each()))

    def _has_room(self, protocol: str) -> bool:
        if len(self._working) < (MAX_CONNECTIONS if self._capacity.spare > 0 else ASSURED_CONNECTIONS):
            return True
        self.enforcer.note("*", None, protocol, "too_many")
        return False

    def _start(self, work: Coroutine[Any, Any, None], client: Channel | None = None) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._working.remove(task)
            self._capacity.spare += 1
            error = None if task.cancelled() else task.exception()
            if client and (error or task.cancelled()):
                client.reset()
            if error and not isinstance(error, BROKEN):
                log.error("guest %s", self.enforcer.id, exc_info=error)

        task = asyncio.create_task(work)
        self._working.add(task)
        self._capacity.spare -= 1
        task.add_done_callback(finished)

    def _accept(self, listener: socket.socket, handler: Handler) -> None:
        async def handle() -> None:
            await handler(self.enforcer, client)
            await client.finish()

        client = Channel(listener.accept()[0])
        if self._has_room("tcp"):
            self._start(handle(), client)
        else:
            client.reset()

    def _take_query(self, udp: socket.socket) -> None:
        async def answer() -> None:
            if response := await nameserver.respond(self.enforcer, self._find_peer, packet, udp=True):
                udp.sendto(response, sender)

        packet, sender = udp.recvfrom(1500)
        if self._has_room("dns"):
            self._start(answer())

    async def _answer_stream(self, enforcer: PolicyEnforcer, client: Channel) -> None:
        stream = BufferedByteReceiveStream(client)
        with suppress(IncompleteRead):
            while True:
                async with asyncio.timeout(_DNS_IDLE_S):
                    packet = await stream.receive_exactly(int.from_bytes(await stream.receive_exactly(2)))
                if not (response := await nameserver.respond(enforcer, self._find_peer, packet, udp=False)):
                    return
                await client.send(len(response).to_bytes(2) + response)

    def _note_refusal(self, refused: socket.socket) -> None:
        for protocol, address, port in refusals.parse(refused.recv(8192)):
            reason = "closed_range" if protocol == "tcp" else "not_tcp"
            offline = self.enforcer.policy.mode == "none"
            self.enforcer.note(str(address), port, protocol, "network_off" if offline else reason)
