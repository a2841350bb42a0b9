"""Opens the connection for a route: directly, or through the host's own proxy."""

import asyncio
import base64
import os
import socket
import ssl
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

import h11
from anyio.streams.tls import TLSStream

from machines.errors import MachineError
from machines.network import policy
from machines.network.egress.channel import BROKEN, Channel, read
from machines.network.egress.routes import Refused, Route

_CONNECT_TIMEOUT_S = 10
_ADDRESSES_TRIED = 3


@dataclass(frozen=True)
class Upstream:
    host: str
    port: int
    headers: list[tuple[bytes, bytes]]

    @classmethod
    def parse(cls, url: str) -> "Upstream":
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError(parts.scheme)
            login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
            headers = [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))] if parts.username else []
            return cls(parts.hostname, parts.port or 80, headers)
        except ValueError:
            raise MachineError("HTTP_PROXY and HTTPS_PROXY must look like http://[user:password@]host:port.") from None


class Dialer:
    def __init__(self) -> None:
        self._variables = urllib.request.getproxies_environment()
        self._upstreams = {key: Upstream.parse(url) for key, url in self._variables.items() if key in ("http", "https")}
        direct = []
        for entry in self._variables.get("no", "").split(","):
            with suppress(ValueError):
                direct.append(policy.rule(entry))
        self._direct = policy.Rules(direct)  # for its ranges, which urllib does not understand
        setting = os.environ.get("ROOST_EGRESS_UPSTREAM_RESOLVES", "").strip().lower()
        self.sends_names = bool(self._upstreams) and setting in ("1", "true", "yes", "on")
        """Off by default: a name that the upstream resolves again may by then point inside."""

    def upstream_for(self, route: Route) -> Upstream | None:
        if route.name and urllib.request.proxy_bypass_environment(route.name, self._variables):  # type: ignore[attr-defined]
            return None
        if self._variables.get("no") == "*" or any(
            address.is_loopback or self._direct.cover(None, address) for address in route.addresses
        ):
            return None
        preferred, other = ("http", "https") if route.port == 80 else ("https", "http")
        return self._upstreams.get(preferred) or self._upstreams.get(other)

    async def connect(self, route: Route) -> Channel:
        upstream = self.upstream_for(route)
        hosts = [str(address) for address in route.addresses[:_ADDRESSES_TRIED]]
        for host in [route.name] if upstream and self.sends_names and route.name else hosts:
            with suppress(*BROKEN, h11.ProtocolError):
                async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                    return await (self._through(upstream, host, route.port) if upstream else _dial(host, route.port))
        raise Refused("unreachable")

    async def connect_upstream(self, upstream: Upstream) -> Channel:
        with suppress(OSError):
            found = await asyncio.get_running_loop().getaddrinfo(upstream.host, upstream.port, type=socket.SOCK_STREAM)
            for *_, address in found:
                with suppress(OSError):
                    return await asyncio.wait_for(_dial(str(address[0]), upstream.port), _CONNECT_TIMEOUT_S)
        raise Refused("unreachable")

    async def start_tls(self, channel: Channel, name: str) -> TLSStream:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await TLSStream.wrap(channel, hostname=name, ssl_context=self._trust, standard_compatible=False)
        except BROKEN as error:
            raise Refused("bad_certificate" if isinstance(error, ssl.CertificateError) else "unreachable") from error

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    async def _through(self, upstream: Upstream, host: str, port: int) -> Channel:
        channel, http, target = await self.connect_upstream(upstream), h11.Connection(h11.CLIENT), join(host, port)
        try:
            request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *upstream.headers])
            await channel.send(http.send(request) + http.send(h11.EndOfMessage()))
            while not isinstance(response := http.next_event(), h11.Response):
                http.receive_data(await read(channel))
            if response.status_code // 100 != 2:
                raise Refused("upstream_refused")
        except BaseException:
            channel.reset()
            raise
        channel.unread(http.trailing_data[0])
        return channel


def join(host: str, port: int) -> bytes:
    return (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()


async def _dial(address: str, port: int) -> Channel:
    channel = Channel(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
    try:
        await asyncio.get_running_loop().sock_connect(channel.socket, (address, port))
    except BaseException:
        channel.reset()
        raise
    return channel
