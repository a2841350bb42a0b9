"""One HTTP request, streamed in both directions at once."""

from collections.abc import AsyncIterator

import h11

from common import racing
from common.errors import Invalid
from common.streams import Receive, Scope, Send
from machines.relay.client import Stream
from previews.proxy.exchange import BadGateway, end_to_end, target

MAX_HEAD_BYTES = 64 * 1024


async def forward(scope: Scope, receive: Receive, send: Send, upstream: Stream) -> None:
    connection = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD_BYTES)
    headers = [*end_to_end(scope["headers"]), (b"connection", b"close")]
    if b"transfer-encoding" in dict(scope["headers"]):
        headers.append((b"transfer-encoding", b"chunked"))

    async def write(event: h11.Event) -> None:
        await upstream.send(connection.send(event) or b"")

    async def upload() -> None:
        """Pass the request's body to the guest, and return when the client leaves."""
        while (message := await receive())["type"] == "http.request":
            if message.get("body"):
                await write(h11.Data(message["body"]))
            if not message.get("more_body"):
                await write(h11.EndOfMessage())

    async def download() -> None:
        async for event in _reply(connection, upstream):
            if isinstance(event, h11.Response):
                status, headers = event.status_code, end_to_end(event.headers)
                await send({"type": "http.response.start", "status": status, "headers": headers})
                # The server holds the headers back until some body comes, and an event stream may be silent for long.
                await send({"type": "http.response.body", "more_body": True})
            elif isinstance(event, h11.Data):
                await send({"type": "http.response.body", "body": bytes(event.data), "more_body": True})
        await send({"type": "http.response.body"})

    try:
        # Some small servers know header names only in their usual case.
        titled = [(name.title(), value) for name, value in headers]
        await write(h11.Request(method=scope["method"], target=target(scope), headers=titled))
        await racing.first(download(), upload())
    except h11.LocalProtocolError as error:
        raise Invalid(f"This is not a valid HTTP request: {error}.") from None
    except h11.RemoteProtocolError:
        raise BadGateway("The program on this port did not give a whole reply in plain HTTP.") from None


async def _reply(connection: h11.Connection, upstream: Stream) -> AsyncIterator[object]:
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if event is h11.PAUSED or isinstance(event, h11.ConnectionClosed):
            raise h11.RemoteProtocolError("the reply is over before its end")
        if event is not h11.NEED_DATA:
            yield event
        elif isinstance(data := await anext(upstream, None), bytes) and data:
            connection.receive_data(data)
        elif data is None:
            connection.receive_data(b"")
