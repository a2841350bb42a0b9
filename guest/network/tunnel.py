"""`/.roost/bin/run guest.network.tunnel HOST PORT` joins its input and output to a TCP connection through the proxy."""

import os
import socket
import sys
import threading
from contextlib import suppress

from guest.network import PROXY

_CHUNK_BYTES = 2**16


def _send_input(proxy: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, _CHUNK_BYTES):
            proxy.sendall(data)
        proxy.shutdown(socket.SHUT_WR)


def main(host: str, port: str) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    with socket.create_connection(PROXY) as proxy, proxy.makefile("rb") as replies:
        proxy.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        status = replies.readline().decode().strip().partition(" ")[2]
        if not status.startswith("200"):
            sys.exit(status or "The egress proxy is not running.")
        while replies.readline().strip():
            pass
        threading.Thread(target=_send_input, args=(proxy,), daemon=True).start()
        while data := replies.read1(_CHUNK_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"The connection broke: {error.strerror}.")
