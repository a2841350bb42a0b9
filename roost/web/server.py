"""Daphne with flow control.

Stock Daphne takes in a whole request body before the application hears of it, queues WebSocket input without limit,
and buffers whatever the application sends. Here a body reaches the application as it arrives, a socket is not read
while the application is behind, and a send waits while the client is.
"""

from daphne import http_protocol, server, ws_protocol  # isort: skip  (installs Twisted's reactor, so it comes first)

import argparse
import asyncio
import gc
import io
import json
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

from daphne.endpoints import build_endpoint_description_strings
from twisted.web.http import HTTPChannel

from common.streams import Message, Scope

log = logging.getLogger(__name__)

BUFFER_BYTES = 256 * 1024
"""About how much may wait in each direction of a connection."""
MESSAGE_COST_BYTES = 256
"""What a queued message weighs besides its payload, so that empty ones fill the buffer too."""
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_HEAD_BYTES = 128 * 1024
"""A path of 4,096 characters can take 48 KiB of a URL."""
LINGER_S = 5
PARSE_S = 0.002
"""How long a socket's frames are parsed for at a time. One read may hold 40,000 of them."""
SWITCH_INTERVAL_S = 0.0005
"""After each system call the event loop may wait this long for a busy thread. Python's own 5 ms add up to a lag."""


class ReceiveQueue(asyncio.Queue[Message]):
    """The application's input. The socket is not read while it is overfull."""

    def __init__(self, pause: Callable[[], None], resume: Callable[[], None]) -> None:
        super().__init__()
        self._pause, self._resume = pause, resume
        self._bytes = 0
        self.paused = False

    @staticmethod
    def _weight(message: Message) -> int:
        return MESSAGE_COST_BYTES + len(message.get("body") or message.get("bytes") or message.get("text") or "")

    def put_nowait(self, item: Message) -> None:
        super().put_nowait(item)
        self._bytes += self._weight(item)
        if self._bytes > 2 * BUFFER_BYTES and item["type"] != "http.disconnect":
            self.paused = True
            self._pause()

    def get_nowait(self) -> Message:
        item = super().get_nowait()
        self._bytes -= self._weight(item)
        if self.paused and self._bytes <= BUFFER_BYTES:
            self.paused = False
            self._resume()
        return item


class WriteFlowControl:
    """The producer that Twisted pauses while a transport's write buffer is full."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self.writable = asyncio.Event()
        self.writable.set()
        transport.bufferSize = BUFFER_BYTES
        transport.unregisterProducer()
        transport.registerProducer(self, True)

    def flush(self) -> None:
        """Write now, where Twisted would wait for all else that is ready to run. Its own write reports any failure."""
        transport = self._transport
        if transport.connected and not (transport.disconnecting or transport._writeDisconnecting):
            transport.doWrite()

    def pauseProducing(self) -> None:
        self.writable.clear()

    def resumeProducing(self) -> None:
        self.writable.set()
        if self._transport.disconnecting:
            self._transport.unregisterProducer()  # or Twisted waits for more, and never closes

    def stopProducing(self) -> None:
        self.writable.set()


class Request(http_protocol.WebRequest):
    """Starts the application once the headers are in."""

    receiving = False
    expects_continue = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.write_flow: WriteFlowControl = self.channel.write_flow

    def gotLength(self, length: int | None) -> None:
        self.content = io.BytesIO()  # stays empty

    def start_before_body(self, method: bytes, uri: bytes, version: bytes) -> None:
        self.receiving = True
        super().requestReceived(method, uri, version)
        if self.application_queue is not None:
            self.application_queue.get_nowait()  # Daphne has announced an empty body

    def metadata_headers(self) -> list[tuple[bytes, bytes]]:
        """Return the X-Metadata headers with underscores in their names, which E2B's users choose.

        Daphne drops all such names, since they can pass for other headers. These cannot.
        """
        given = ((name.lower(), values[0]) for name, values in self.requestHeaders.getAllRawHeaders())
        return [(name, value) for name, value in given if name.startswith(b"x-metadata-") and b"_" in name]

    def handleContentChunk(self, data: bytes, *, more: bool = True) -> None:
        if self.application_queue is not None:
            self.application_queue.put_nowait({"type": "http.request", "body": data, "more_body": more})

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self.receiving:
            self.receiving = self.expects_continue = False
            self.handleContentChunk(b"", more=False)
        else:
            super().requestReceived(command, path, version)

    async def receive(self) -> Message:
        if self.expects_continue and not self._response_started and self.channel:
            self.expects_continue = False
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return await self.application_queue.get()

    def handle_reply(self, message: Message) -> None:
        if self.receiving and message["type"] == "http.response.start":
            self.setHeader(b"Connection", b"close")
            if not self.finished and self.channel:
                self.channel.persistent = False
        if self.method == b"HEAD":
            message = {**message, "body": b""}
        super().handle_reply(message)

    def basic_error(self, status: int, status_text: bytes, body: str) -> None:
        self.channel.persistent = False  # these replies skip the wait for the client, so allow only one
        super().basic_error(status, status_text, body)

    def application_ended(self) -> None:
        if self.finished or self.channel is None:
            return
        if self._response_started:
            # Closing without the last chunk tells the client that it has only a part.
            self.channel.loseConnection()
        else:
            self.basic_error(500, b"Internal Server Error", "The application sent no reply.")


class Channel(HTTPChannel):
    lingering = False
    transport: Any
    MAX_LENGTH = MAX_HEAD_BYTES
    totalHeadersSize = 2 * MAX_HEAD_BYTES

    def connectionMade(self) -> None:
        super().connectionMade()
        self.requestFactory = Request
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)  # a client may vanish during an exec that is silent for hours
        self.write_flow = WriteFlowControl(self.transport)

    def allHeadersReceived(self) -> None:
        super().allHeadersReceived()
        if self.length != 0:
            self.requests[-1].start_before_body(self._command, self._path, self._version)

    def lineLengthExceeded(self, line: bytes) -> None:
        """Answer 414, where Twisted would hang up without a reply."""
        if not self._handlingRequest:
            message = f"A URL or header may hold at most {MAX_HEAD_BYTES} bytes."
            body = json.dumps({"code": "too_large", "message": message}).encode()
            head = b"HTTP/1.1 414 URI Too Long\r\nContent-Type: application/json\r\nConnection: close\r\n"
            self.transport.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        self.setRawMode()
        self._linger()

    def _send100Continue(self) -> None:
        self.requests[-1].expects_continue = self.length != 0  # not before the application asks for the body

    def rawDataReceived(self, data: bytes) -> None:
        if not self.lingering:
            super().rawDataReceived(data)

    def requestDone(self, request: Request) -> None:
        if not request.receiving:
            super().requestDone(request)
        else:
            self.requests.clear()
            self._linger()

    def _linger(self) -> None:
        """Stop writing, and discard input for a while before closing.

        Closing a socket with unread input resets it, which can destroy the reply on its way.
        """
        self.lingering = True
        self.transport.resumeProducing()
        self.transport.loseWriteConnection()
        self._abortingCall = self.callLater(LINGER_S, self.forceAbortClient)

    def timeoutConnection(self) -> None:
        queue = self.requests[-1].application_queue if self.requests else None
        if queue is not None and queue.paused:
            self.setTimeout(self.timeOut)  # the client is silent because we are not listening
        else:
            super().timeoutConnection()


class Socket(ws_protocol.WebSocketProtocol):
    scope: Scope
    _parse_until = 0.0
    _next_parse: asyncio.Task[None] | None = None

    def connectionMade(self) -> None:
        super().connectionMade()
        self.write_flow = WriteFlowControl(self.transport)

    async def receive(self) -> Message:
        return await self.application_queue.get()

    def handle_reply(self, message: Message) -> None:
        if message["type"].startswith("websocket.http.response."):
            self._deny(message)
        elif self.state == self.STATE_CONNECTING:
            super().handle_reply(message)
        elif self.state != self.STATE_OPEN:
            return
        elif message["type"] == "websocket.close":  # Daphne drops the reason, and refuses most standard codes
            reason = (message.get("reason") or "").encode()[:123].decode(errors="ignore")
            self.sendCloseFrame(code=message.get("code") or 1000, reasonUtf8=reason.encode())
        elif message["type"] == "websocket.send":  # Daphne drops empty messages
            text = message.get("text")
            self.serverSend(message["bytes"] if text is None else text, binary=text is None)

    def consumeData(self) -> None:
        if not self._next_parse:
            self._parse_until = time.thread_time() + PARSE_S
            super().consumeData()

    def processData(self) -> bool:
        """Parse a part of a frame, and return whether to go on. Frames such as pings never reach the application."""
        has_more = super().processData()
        if has_more and time.thread_time() > self._parse_until:
            self.transport.pauseProducing()
            self._next_parse = asyncio.ensure_future(self._parse_later())
        return has_more and not self._next_parse

    async def _parse_later(self) -> None:
        await self.scope.get("take_turn", asyncio.sleep)(PARSE_S)
        self._next_parse = None
        if self.state != self.STATE_CLOSED:
            self.consumeData()
            self.resume_reading()

    def resume_reading(self) -> None:
        if not (self._next_parse or self.application_queue.paused):
            self.transport.resumeProducing()

    def _deny(self, message: Message) -> None:
        """Answer the handshake with an HTTP reply, as ASGI's denial extension does. Daphne can only say 403."""
        if status := message.get("status"):
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, message["headers"])]
            self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", b""]))
        else:
            self.transport.write(message["body"])
            self.dropConnection(abort=False)

    def onPing(self, payload: bytes) -> None:
        if self.write_flow.writable.is_set():
            super().onPing(payload)

    def onAutoPingTimeout(self) -> None:
        # The ping or its answer may be stuck behind data that one side is not ready for.
        if self.write_flow.writable.is_set() and not self.application_queue.paused:
            super().onAutoPingTimeout()

    def application_ended(self) -> None:
        if self.state != self.STATE_CLOSED and "disconnected" not in self.server.connections.get(self, ()):
            self.handle_reply({"type": "websocket.close", "code": 1011})


class Server(server.Server):
    connections: dict[Any, dict[str, Any]]

    def __init__(self, application: Any, host: str, port: int) -> None:
        super().__init__(
            application,
            endpoints=[f"{spec}:backlog=1024" for spec in build_endpoint_description_strings(host=host, port=port)],
            websocket_timeout=-1,
            # Before it accepts a socket the application may have to wake a workspace.
            websocket_connect_timeout=120,
            websocket_handshake_timeout=120,
            websocket_max_message_size=MAX_MESSAGE_BYTES,
            websocket_max_frame_size=MAX_MESSAGE_BYTES,
            ready_callable=self._use_own_protocols,
            server_name="roost",
        )

    def _use_own_protocols(self) -> None:
        self.http_factory.protocol = Channel
        self.http_factory.log = lambda request: None  # Twisted would format a line for a log that Daphne discards
        self.ws_factory.protocol = Socket

    def create_application(self, protocol: Request | Socket, scope: Scope) -> ReceiveQueue:
        scope |= {"asgi": {"version": "3.0"}, "root_path": ""}  # Daphne lets any client choose the root path
        if isinstance(protocol, Request):
            scope["headers"] += protocol.metadata_headers()
            resume = protocol.transport.resumeProducing
        else:
            protocol.scope, resume = scope, protocol.resume_reading
        self.connections[protocol]["application_instance"] = asyncio.ensure_future(self._serve(protocol, scope))
        return ReceiveQueue(protocol.transport.pauseProducing, resume)

    async def _serve(self, protocol: Request | Socket, scope: Scope) -> None:
        try:
            await self.application(scope, protocol.receive, partial(self.handle_reply, protocol))
        except Exception:
            log.exception("Unhandled error in %s %r", scope.get("method", "WebSocket"), scope["path"])
        finally:
            protocol.application_ended()

    async def handle_reply(self, protocol: Request | Socket, message: Message) -> None:
        if message["type"] != "websocket.close":
            await protocol.write_flow.writable.wait()
        await super().handle_reply(protocol, message)
        if message["type"] != "http.response.start":
            protocol.write_flow.flush()

    def kill_all_applications(self) -> Any:
        # Daphne's version fails on a connection that has no application yet.
        self.connections = {key: entry for key, entry in self.connections.items() if "application_instance" in entry}
        return super().kill_all_applications()

    def protocol_disconnected(self, protocol: Request | Socket) -> None:
        if protocol in self.connections:
            super().protocol_disconnected(protocol)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve Roost's pages, API and sockets.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()

    from roost.asgi import application

    gc.freeze()  # a full collection would walk all of Django, and stall every terminal meanwhile
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    running = Server(application, options.host, options.port)
    running.run()
    if not running.listening_addresses:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
