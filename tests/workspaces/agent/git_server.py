"""Runs inside a guest: serves the repositories in its folder on loopback, to whoever has the password with this hash.

While git waits for each answer, it looks for the password in every process's arguments and environment.
"""

import base64
import contextlib
import hashlib
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def note_leaks(*secrets):
    for file in [*Path("/proc").glob("*/cmdline"), *Path("/proc").glob("*/environ")]:
        with contextlib.suppress(OSError):
            if any(secret in file.read_bytes() for secret in secrets):
                Path("leaked").write_text(str(file))


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        encoded = self.headers.get("Authorization", "").removeprefix("Basic ")
        password = base64.b64decode(encoded).partition(b":")[2]
        if hashlib.sha256(password).hexdigest() != sys.argv[1]:
            self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        note_leaks(password, encoded.encode())
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(Path.cwd()),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | env)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

    do_GET = do_POST = answer


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
