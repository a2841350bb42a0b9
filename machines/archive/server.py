"""Offers the first host's archive folder to the others: `python -m machines.archive.server FOLDER SOCKET`.

It listens on a Unix socket, to which the peer gateway lets only hosts that are on the roster.
"""

import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any

from machines.archive.buckets import ArchiveError, Folder
from machines.store import RESERVE_BYTES

_MAX_BLOB_BYTES = 128 * 2**20  # the manifest of a full 4 TiB disk


class Handler(BaseHTTPRequestHandler):
    folder: Folder
    timeout = 120

    def serve(self) -> None:
        try:
            body = self._perform(self.path.removeprefix("/"))
            status = 404 if body is None else 200
        except ArchiveError as error:
            status, body = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    do_GET = do_PUT = do_DELETE = serve

    def log_message(self, *_: Any) -> None:
        pass

    def _perform(self, key: str) -> bytes | None:
        if self.command == "GET":
            return " ".join(self.folder.names(key[:-1])).encode() if key.endswith("/") else self.folder.get(key)
        if self.command == "DELETE":
            self.folder.delete(key)
            return b""
        size_bytes = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(min(size_bytes, _MAX_BLOB_BYTES))) != size_bytes:
            raise ArchiveError(f"{key} did not arrive whole.")
        self.folder.put(key, data)
        return b""


def main(folder: Path, socket: Path) -> None:
    Handler.folder = Folder(folder, RESERVE_BYTES)
    socket.unlink(missing_ok=True)
    ThreadingUnixStreamServer.request_queue_size = 256
    with ThreadingUnixStreamServer(str(socket), Handler) as server:
        socket.chmod(0o666)  # its folder decides who gets in
        server.serve_forever()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
