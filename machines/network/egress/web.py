"""HTTP/1.1 from a guest, request by request: one connection can ask for several hosts."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import h11
from anyio.abc import ByteStream

from machines.network.egress.channel import Channel, race, read, tunnel
from machines.network.egress.dialer import Upstream, join
from machines.network.egress.enforcer import PolicyEnforcer
from machines.network.egress.routes import FAILURES, Refused, Route, Target
from machines.network.egress.substitution import Headers, Substitution
from machines.network.policy import BoundSecret

_HEAD_TIMEOUT_S = 120
_MAX_HEAD_BYTES = 128 * 2**10
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NOT_PASSED_ON = {b"host", b"proxy-authorization", b"proxy-connection"}


class _Side:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: ByteStream) -> None:
        self.http = h11.Connection(role, _MAX_HEAD_BYTES)
        self.stream = stream

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await read(self.stream))
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send(data)

    def start_over(self) -> bool:
        """Whether the connection can take another request."""
        if reusable := self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return reusable


@dataclass(frozen=True)
class _Destination:
    target: Target
    tls: bool
    host_header: bytes
    path: bytes


@dataclass(frozen=True)
class _Origin:
    """An open connection to a server."""

    target: Target
    tls: bool
    route: Route
    channel: Channel
    side: _Side
    upstream: Upstream | None
    """Set if the other end is the host's proxy, which takes requests with whole URLs."""


class HttpSession:
    """Checks and forwards the HTTP requests of one connection.

    `dialled` is where the guest believes that it is connected to, or None if it knows that this is a proxy.
    """

    def __init__(
        self, enforcer: PolicyEnforcer, client: ByteStream, dialled: Target | None, *, tls: bool = False
    ) -> None:
        self._enforcer = enforcer
        self._client = _Side(h11.SERVER, client)
        self._dialled = dialled
        self._tls = tls
        self._origin: _Origin | None = None

    async def run(self) -> Target | None:
        """Serve requests until the connection ends or a CONNECT is granted.

        Return the target of that CONNECT: the rest of the stream is meant for it.
        """
        try:
            while True:
                request = await asyncio.wait_for(self._client.next_event(), _HEAD_TIMEOUT_S)
                if not isinstance(request, h11.Request):
                    return None
                destination = self._destination(request)
                try:
                    if request.method == b"CONNECT":
                        return await self._grant(destination.target)
                    await self._forward(request, destination)
                except Refused as refusal:
                    await self._refuse(destination, refusal)
                if not self._client.start_over():
                    return None
        except (h11.ProtocolError, ValueError):
            # Not the error's own text, which can quote a header that holds a secret.
            if self._client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
                raise ConnectionAbortedError from None
            servers_fault = self._origin is not None and self._origin.side.http.their_state is h11.ERROR
            await self._respond(*(502, "The server gave no valid answer.") if servers_fault else (400, "Bad request."))
            return None
        finally:
            await self._hang_up()

    def _destination(self, request: h11.Request) -> _Destination:
        host = dict(request.headers).get(b"host", b"").decode("ascii")
        path, scheme = request.target.decode("ascii"), "https" if self._tls else "http"
        if request.method == b"CONNECT":
            if self._dialled:
                raise ValueError("CONNECT to what is not a proxy")
            host, scheme = path, "https"
        elif not path.startswith(("/", "*")):
            url = urlsplit(path)
            host, scheme = url.netloc, scheme if self._dialled else url.scheme
            path = "/" + path[len(f"{url.scheme}://{host}") :].removeprefix("/")
        elif not self._dialled:
            raise ValueError("a proxy needs a whole URL")
        if self._dialled and not host:  # HTTP/1.0
            host = join(self._dialled.host, self._dialled.port).decode()
        authority = urlsplit(f"//{host}")
        if scheme not in _DEFAULT_PORTS or "@" in host or authority.netloc != host:
            raise ValueError("not a web address")
        target = Target.of_host(authority.hostname or "", authority.port or _DEFAULT_PORTS[scheme])
        if self._dialled:
            target = Target(target.name, self._dialled.address or target.address, self._dialled.port)
        return _Destination(target, scheme == "https", host.encode(), path.encode())

    async def _grant(self, target: Target) -> Target:
        await self._enforcer.route(target)
        await self._client.next_event()
        await self._client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        assert isinstance(self._client.stream, Channel)
        self._client.stream.unread(self._client.http.trailing_data[0])
        return target

    async def _forward(self, request: h11.Request, destination: _Destination) -> None:
        target = destination.target
        if self._tls and self._dialled and target.name != self._dialled.name:
            raise Refused("host_mismatch")
        origin = await self._origin_for(target, destination.tls)
        with self._enforcer.using(origin.route):
            secrets = self._enforcer.policy.secrets_for(origin.route.name)
            if not destination.tls:
                _refuse_if_asking_for([each for each in secrets if not each.allow_http], request, destination.path)
            substitution = Substitution(secrets)
            path, headers = substitution.request(destination.path, _passed_on(request))
            if origin.upstream:
                path = b"http://" + join(target.host, target.port) + path
                headers += origin.upstream.headers
            headers.insert(0, (b"Host", destination.host_header))
            await origin.side.send(h11.Request(method=request.method, target=path, headers=headers))
            await race(self._send_body(origin.side), self._return_response(origin.side, substitution))
            if origin.side.http.their_state is h11.SWITCHED_PROTOCOL:
                for source, sink in ((self._client, origin.side), (origin.side, self._client)):
                    if early := source.http.trailing_data[0]:
                        await sink.stream.send(early)
                await tunnel(self._client.stream, origin.side.stream)

    async def _origin_for(self, target: Target, tls: bool) -> _Origin:
        route, dialer = await self._enforcer.route(target), self._enforcer.shared.dialer
        old = self._origin
        same = old and (old.target, old.tls, old.route.name) == (target, tls, route.name)
        if old and same and old.channel.is_quiet() and old.side.start_over():
            return old
        await self._hang_up()
        upstream = dialer.upstream_for(route) if dialer.sends_names and route.name and not tls else None
        channel = await (dialer.connect_upstream(upstream) if upstream else dialer.connect(route))
        self._origin = _Origin(target, tls, route, channel, _Side(h11.CLIENT, channel), upstream)
        if tls:
            self._origin = replace(self._origin, side=_Side(h11.CLIENT, await dialer.start_tls(channel, target.host)))
        self._enforcer.note(target.host, target.port, "tls" if tls else "http")
        return self._origin

    async def _send_body(self, origin: _Side) -> None:
        """Pass on the request's body, and then wait to be cancelled: it is the response that ends an exchange."""
        with suppress(BrokenPipeError, ConnectionResetError):  # a server may answer and close without reading it all
            while isinstance(event := await self._client.next_event(), h11.Data):
                await origin.send(event)
            await origin.send(h11.EndOfMessage())
        await asyncio.Event().wait()

    async def _return_response(self, origin: _Side, substitution: Substitution) -> None:
        while True:
            event = await origin.next_event()
            if isinstance(event, h11.InformationalResponse | h11.Response):
                headers = [(name, substitution.hide(value)) for name, value in event.headers.raw_items()]
                reason = substitution.hide(event.reason)
                await self._client.send(type(event)(status_code=event.status_code, headers=headers, reason=reason))
                if event.status_code == 101:
                    return
            elif isinstance(event, h11.Data):
                if data := substitution.hide_in_body(event.data):
                    await self._client.send(h11.Data(data))
            else:
                if rest := substitution.rest():
                    await self._client.send(h11.Data(rest))
                await self._client.send(h11.EndOfMessage())
                return

    async def _refuse(self, destination: _Destination, refusal: Refused) -> None:
        target = destination.target
        self._enforcer.note(target.host, target.port, "tls" if destination.tls else "http", refusal.reason)
        status = 502 if refusal.reason in FAILURES else 421 if refusal.reason == "host_mismatch" else 403
        await self._respond(status, f"No connection to {target.host}. {refusal}")

    async def _respond(self, status: int, message: str) -> None:
        body = f"Roost: {message}\n".encode()
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
        # For a CONNECT, most clients show the status line alone.
        await self._client.send(h11.Response(status_code=status, headers=headers, reason=body.strip()))
        with suppress(h11.LocalProtocolError):  # the answer to a HEAD has no body
            await self._client.send(h11.Data(body))
            await self._client.send(h11.EndOfMessage())

    async def _hang_up(self) -> None:
        if self._origin:
            await self._origin.channel.aclose()
            self._origin = None


def _refuse_if_asking_for(secrets: list[BoundSecret], request: h11.Request, path: bytes) -> None:
    trial = Substitution(secrets)
    trial.request(path, _passed_on(request))
    if trial.has_filled:
        raise Refused("plain_http")


def _passed_on(request: h11.Request) -> Headers:
    headers = dict(request.headers)
    dropped = set(_NOT_PASSED_ON)
    if b"transfer-encoding" in headers:  # with both, the server might see a second request that was never checked
        dropped.add(b"content-length")
    if any(name == b"upgrade" and b"h2" in value.lower() for name, value in request.headers):  # likewise
        dropped |= {b"upgrade", b"http2-settings"}
    return [(name, value) for name, value in request.headers.raw_items() if name.lower() not in dropped]
