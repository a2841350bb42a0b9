"""A server in a workspace, for tests of forwarded ports."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support import eventually

_ECHO = """
import socket, sys
where, family = sys.argv[1], socket.AF_UNIX
if where.isdigit():
    where, family = ("127.0.0.1", int(where)), socket.AF_INET
server = socket.create_server(where, family=family)
print("ready", flush=True)
while client := server.accept()[0]:
    while data := client.recv(65536):
        client.sendall(data)
    client.sendall(b"bye")
    client.close()
"""


def start_echo(api, workspace, where):
    """On a port or a Unix socket. It returns what it is sent, and `bye` after the end of that."""
    body = {"command": ["python3", "-c", _ECHO, str(where)], "keep_awake": False}
    commands = f"/workspaces/{workspace['id']}/commands"
    started = api.post(commands, json=body).json()
    eventually(lambda: api.get(f"{commands}/{started['id']}").json()["stdout_bytes"])


def exchange(port, data):
    """Send to a local port once it listens, and return all that comes back."""

    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), timeout=60)

    def send():
        with contextlib.suppress(OSError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    with eventually(connect) as connection, ThreadPoolExecutor() as pool, connection.makefile("rb") as reader:
        pool.submit(send)
        with contextlib.suppress(ConnectionResetError):
            return reader.read()
    return b""
