"""A web server for a guest, on its loopback: `python3 site.py PORT`. It needs only the standard library."""

import base64
import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = b"""<!doctype html><title>Site</title><h1>Hello from the guest</h1><output></output><script>
const socket = new WebSocket(`ws://${location.host}/socket`);
socket.onopen = () => socket.send("ping");
socket.onmessage = ({ data }) => document.querySelector("output").textContent = data;
</script>"""


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, body, *headers):
        self.send_response(200)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path = self.path.partition("?")[0]
        if path == "/socket":
            self.echo_messages()
        elif path == "/events":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n")
            self.rfile.read()
        elif path == "/cookies":
            cookies = ["mine=1; Domain=localhost; Path=/", "roost_session=planted", "roost_preview=planted"]
            self.reply(b"", *(("Set-Cookie", cookie) for cookie in cookies))
        elif path == "/garbage":
            self.wfile.write(b"SSH-2.0-OpenSSH\r\n\r\n")
        elif path == "/seen":
            self.reply(json.dumps({"path": self.path, "headers": dict(self.headers), "pid": os.getpid()}).encode())
        else:
            self.reply(PAGE, ("Content-Type", "text/html"))

    def do_POST(self):
        self.reply(self.rfile.read(int(self.headers["Content-Length"])))

    def echo_messages(self):
        """Short text messages only."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(hashlib.sha1(key.encode()).digest()))
        while (head := self.rfile.read(6)) and head[0] == 0x81:
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([0x81, len(text) + 5]) + b"echo " + text)


if __name__ == "__main__":
    print("listening", flush=True)
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Site).serve_forever()
