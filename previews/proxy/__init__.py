"""Carries an ASGI connection to a server in a guest. It decides nothing about who may connect."""

from common.streams import Receive, Scope, Send
from machines.relay.client import Stream
from previews.proxy import http, sockets


async def forward(scope: Scope, receive: Receive, send: Send, upstream: Stream) -> None:
    """Pass on the request in `scope`, with its headers as they are, over a stream that is connected to the server.

    Raises `BadGateway` if the server breaks the protocol, perhaps after a part of its reply has been sent.
    """
    await (sockets.forward if scope["type"] == "websocket" else http.forward)(scope, receive, send, upstream)
