"""Gives each team a fair share of the web server: turns on its event loop, and a limit on what it holds open."""

import json
from collections import OrderedDict
from contextlib import ExitStack
from functools import partial
from uuid import UUID

from django.conf import settings

from common import clients
from common.clients import Client
from common.connection_limit import ConnectionLimit
from common.errors import RateLimited
from common.streams import Message, Receive, Scope, Send
from roost.web.pacing import Pacer
from roost.web.requests import Application

# What things cost the process, roughly. Only the free allowance goes by these.
_REQUEST_S, _HEAD_BYTE_S = 0.002, 2e-7
_MESSAGE_S, _BYTE_S = 0.00005, 4e-9
_TURN_S = 0.0005
"""A connection takes a turn whenever its messages have cost this much."""
_KEYSTROKE_BYTES = 512

_CREDENTIALS = frozenset({b"authorization", b"x-api-key", b"x-access-token", b"cookie"})
_MAX_REMEMBERED = 50_000


class FairShares:
    """Wraps an application.

    Looking a credential up is much of a request's cost, so its team is remembered, and the next request that shows it
    waits for that team's turn first. The application still checks the credential each time.
    """

    def __init__(self, application: Application) -> None:
        self._application = application
        self._pacer = Pacer()
        self._teams: OrderedDict[int, UUID] = OrderedDict()
        limit = settings.ROOST_TEAM_CONNECTIONS
        self._sockets = ConnectionLimit(
            limit, "A team has at most {} sockets open. Close some.", code="too_many_sockets", retry_after_s=5
        )
        self._requests = ConnectionLimit(
            limit, "A team has at most {} requests in progress.", code="too_many_requests", retry_after_s=1
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        shown = tuple((name, value) for name, value in scope["headers"] if name in _CREDENTIALS)
        credential = hash(shown) if shown else None
        client = Client(_address_of(scope), self._team_of(credential))
        clients.current.set(client)
        head_bytes = len(scope["path"]) + len(scope["query_string"]) + sum(len(value) for _, value in scope["headers"])
        self._pacer.note(client)
        await self._pacer.turn(client, _REQUEST_S + head_bytes * _HEAD_BYTE_S)
        client.team_id = client.team_id or self._team_of(credential)  # it may have been learnt meanwhile
        connection = _Connection(self._pacer, client, receive, send)
        scope["take_turn"] = partial(self._pacer.turn, client)  # for what the server does on its own
        answered = False

        async def answer(message: Message) -> None:
            nonlocal answered
            if not answered:
                self._learn(credential, client, message.get("status"))
                if message["type"] == "websocket.accept":
                    held.enter_context(self._sockets.slot(client.owner))
                answered = True
            await connection.send(message)

        try:
            with ExitStack() as held:
                if scope["type"] == "http" and client.team_id:
                    held.enter_context(self._requests.slot(client.team_id))
                await self._application(scope, connection.receive, answer)
        except RateLimited as error:
            if answered:
                raise
            await _refuse(scope, send, error)

    def _team_of(self, credential: int | None) -> UUID | None:
        return None if credential is None else self._teams.get(credential)

    def _learn(self, credential: int | None, client: Client, status: int | None) -> None:
        """Remember whose a credential is. One that has ended no longer spends its team's share."""
        if credential is None:
            return
        if client.by_credential and client.team_id:
            self._teams[credential] = client.team_id
            self._teams.move_to_end(credential)
            if len(self._teams) > _MAX_REMEMBERED:
                self._teams.popitem(last=False)
        elif status in (None, 401):
            self._teams.pop(credential, None)


class _Connection:
    """Paces the messages of one request or socket. Each waits for what those before it have cost."""

    def __init__(self, pacer: Pacer, client: Client, receive: Receive, send: Send) -> None:
        self._pacer, self._client, self._receive, self._send = pacer, client, receive, send
        self._messages = self._bytes = 0

    async def receive(self) -> Message:
        await self._pay()
        return self._charged(await self._receive())

    async def send(self, message: Message) -> None:
        await self._pay()
        await self._send(self._charged(message))

    def _charged(self, message: Message) -> Message:
        self._pacer.note(self._client)
        self._messages += 1
        self._bytes += len(message.get("body") or message.get("bytes") or message.get("text") or "")
        return message

    async def _pay(self) -> None:
        if (cost_s := self._messages * _MESSAGE_S + self._bytes * _BYTE_S) >= _TURN_S:
            are_small = self._bytes < self._messages * _KEYSTROKE_BYTES
            self._messages = self._bytes = 0
            await self._pacer.turn(self._client, cost_s, "keystrokes" if are_small else "bulk")


def _address_of(scope: Scope) -> str:
    """Return the client's address, as the outermost trusted proxy saw it."""
    forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for").split(b",")
    if 0 < (proxies := settings.ALLAUTH_TRUSTED_PROXY_COUNT) <= len(forwarded):
        return forwarded[-proxies].strip()[:64].decode("latin-1")
    return (scope.get("client") or [""])[0]


async def _refuse(scope: Scope, send: Send, error: RateLimited) -> None:
    """Answer a request, or a socket's handshake, with the error."""
    kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
    body = json.dumps(error.as_json()).encode()
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"retry-after", b"%d" % error.details.get("retry_after_s", 1)),
    ]
    await send({"type": f"{kind}.start", "status": error.status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})
