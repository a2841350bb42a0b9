"""Commands and ports over WebSockets, and this process's own streams."""

import asyncio
import json
import os
import signal
import sys
import termios
import threading
import tty as modes
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import click
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from common.racing import first
from roost.client.output import plain
from roost.client.server import Json, Refused, Server, route

_CHUNK_BYTES = 2**16
_MAX_CELLS = 1000


@asynccontextmanager
async def opened(server: Server, workspace: str, path: str) -> AsyncIterator[ClientConnection]:
    url = f"ws{server.url.removeprefix('http')}/ws{route('workspaces', workspace)}{path}"
    # No deadline for a ping's answer, which can be stuck behind input that a command has not read yet.
    options: Json = {"compression": None, "max_size": None, "open_timeout": 30, "ping_timeout": None}
    try:
        socket = await connect(url, additional_headers=server.headers, **options)
    except InvalidStatus as error:
        await asyncio.to_thread(server.call, "GET", route("workspaces", workspace))  # which says why
        raise server.unreachable(error) from None
    except (OSError, WebSocketException) as error:
        raise server.unreachable(error) from None
    try:
        yield socket
    except ConnectionClosed as error:
        raise server.unreachable(error) from None
    finally:
        socket.transport.abort()  # a closing handshake would wait behind unread output


async def receive(socket: ClientConnection) -> bytes | Json:
    if isinstance(message := await socket.recv(), bytes):
        return message
    if (notice := json.loads(message))["type"] == "error":
        raise Refused(notice["message"], notice["code"])
    return notice


async def tell(socket: ClientConnection, type: str, **fields: object) -> None:
    await socket.send(json.dumps({"type": type, **fields}))


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def size() -> Json:
    cols, rows = os.get_terminal_size(1) if has_terminal() else (0, 0)
    return {"cols": min(cols or 80, _MAX_CELLS), "rows": min(rows or 24, _MAX_CELLS)}


@contextmanager
def raw(wanted: bool = True) -> Iterator[None]:
    before = termios.tcgetattr(0) if wanted else None
    try:
        if before:
            modes.setraw(0, termios.TCSANOW)
        yield
    finally:
        if before:
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def read_input(resizes: bool) -> asyncio.Queue[bytes | Json]:
    """Chunks of stdin, an empty one at its end, and new sizes. A thread reads, since files cannot be polled."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[bytes | Json](4)

    def resized() -> None:
        with suppress(asyncio.QueueFull):
            queue.put_nowait(size())

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # the loop has ended
            while True:
                chunk = b""
                with suppress(OSError):
                    chunk = os.read(0, _CHUNK_BYTES)
                asyncio.run_coroutine_threadsafe(queue.put(chunk), loop).result()
                if not chunk:
                    return

    if resizes:
        loop.add_signal_handler(signal.SIGWINCH, resized)
    threading.Thread(target=read, daemon=True).start()
    return queue


def write(data: bytes, to: str = "stdout") -> None:
    stream = getattr(sys, to).buffer
    stream.write(data)
    stream.flush()


def execute(server: Server, workspace: str, request: Json, *, tty: bool, read_stdin: bool) -> int:
    async def pass_input(socket: ClientConnection) -> Json:
        with suppress(ConnectionClosed):  # the output's side reports it
            if read_stdin:
                queue = read_input(resizes=tty)
                while item := await queue.get():
                    await (socket.send(item) if isinstance(item, bytes) else tell(socket, "resize", **item))
            await tell(socket, "end")
        return await asyncio.Future()

    async def pass_output(socket: ClientConnection) -> Json:
        stream = "stdout"
        while True:
            if isinstance(item := await receive(socket), bytes):
                write(item, stream)
            elif item["type"] == "exit":
                return item
            elif item["type"] in ("stdout", "stderr"):
                stream = item["type"]

    async def run() -> Json:
        async with opened(server, workspace, "/exec") as socket:
            with suppress(ConnectionClosed):
                await socket.send(json.dumps(request | {"pty": size() if tty else None}))
            return await first(pass_output(socket), pass_input(socket))

    with raw(tty and read_stdin and has_terminal()):
        ended = asyncio.run(run())
    if ended["message"]:
        click.echo(f"roost: {plain(ended['message'])}", err=True)
    return ended["code"]


def forward(server: Server, workspace: str, ports: list[tuple[int, int]], address: str) -> None:
    workspace_id = server.call("GET", route("workspaces", workspace))["id"]

    async def carry(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def outward(socket: ClientConnection) -> None:
            with suppress(ConnectionClosed):
                while data := await reader.read(_CHUNK_BYTES):
                    await socket.send(data)
                await tell(socket, "end")
            await asyncio.Future()

        async def inward(socket: ClientConnection) -> None:
            while isinstance(item := await receive(socket), bytes):
                writer.write(item)
                await writer.drain()
            writer.write_eof()
            await socket.wait_closed()

        try:
            async with opened(server, workspace_id, f"/ports/{port}") as socket:
                await first(inward(socket), outward(socket))
        except Refused as error:
            error.show()
            writer.transport.abort()
        except (OSError, asyncio.CancelledError):  # the local program has gone, or Ctrl-C
            pass
        finally:
            writer.close()

    async def listen() -> None:
        for local, remote in ports:
            try:
                listener = await asyncio.start_server(partial(carry, remote), address, local)
            except OSError as error:
                message = f"Cannot listen on port {local}: {error.strerror}. Choose another, as LOCAL:{remote}."
                raise Refused(message, "port_taken") from None
            click.echo(f"Forwarding {address}:{listener.sockets[0].getsockname()[1]} to {workspace}:{remote}")
        await asyncio.Future()

    asyncio.run(listen())
