"""A loopback proxy in front of a real Roost, which fails in the ways that networks and other proxies do."""

import contextlib
import json
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx


def drop_reply(exchange):
    """Roost does the work, and its answer is lost."""
    with exchange.forwarded() as reply:
        reply.read()


def refuse(status, retry_after=None, **error):
    """Answer in Roost's place: with its kind of error if `code` and `message` are given, else as a proxy does."""

    def fault(exchange):
        exchange.send_response(status)
        if retry_after:
            exchange.send_header("Retry-After", str(retry_after))
        exchange.end_headers()
        exchange.wfile.write(json.dumps(error).encode() if error else b"<h1>Later</h1>")

    return fault


def cut_after(size_bytes):
    """Break the connection in the middle of the reply's body."""
    return lambda exchange: exchange.relay(size_bytes)


def let_through(exchange):
    exchange.relay()


class _Exchange(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self._read_body()
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, at=time.monotonic()))
        with contextlib.suppress(ConnectionError):
            (self.server.faults.popleft() if self.server.faults else let_through)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def forwarded(self):
        headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Transfer-Encoding")}
        url = self.server.target + self.path
        return self.server.http.stream(self.command, url, headers=headers, content=self.body)

    def relay(self, left_bytes=float("inf")):
        with self.forwarded() as reply:
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            for chunk in reply.iter_raw():
                self.wfile.write(chunk[: min(len(chunk), left_bytes)])
                if (left_bytes := left_bytes - len(chunk)) <= 0:
                    return

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def flaky_proxy(target):
    """Each request takes the next of `faults`, or passes if there is none. `seen` lists the requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Exchange) as server, httpx.Client(trust_env=False, timeout=240) as http:
        server.target, server.http, server.faults, server.seen = target, http, deque(), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
