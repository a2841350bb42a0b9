"""A command's streams and a workspace's ports, carried byte for byte over sockets."""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial

import click

from roost_client import AsyncWorkspace, ConnectionFailed, RoostError
from roost_client.aio.sockets import AsyncSocket
from roost_client.cli import streams
from roost_client.cli.connection import Refused
from roost_client.cli.output import plain
from roost_client.models import Json


async def execute(workspace: AsyncWorkspace, request: Json, *, tty: bool, read_stdin: bool) -> int:
    """Run a command on this process's streams, and return its exit code."""
    interactive = tty and read_stdin and streams.has_terminal()

    async def pass_input(socket: AsyncSocket) -> None:
        with suppress(ConnectionFailed):  # the output's side reports it
            await socket.send(request | {"pty": streams.size() if tty else None})
            if read_stdin:
                queue = streams.read_input(resizes=interactive)
                while item := await queue.get():
                    await socket.send(item if isinstance(item, bytes) else {"type": "resize", **item})
            await socket.send({"type": "end"})

    async def pass_output(socket: AsyncSocket) -> Json:
        stream = "stdout"
        while True:
            if isinstance(item := await socket.receive(), bytes):
                streams.write(item, stream)
            elif item["type"] == "exit":
                return item
            elif item["type"] in ("stdout", "stderr"):
                stream = item["type"]

    async with await workspace.socket("/exec") as socket:
        with streams.raw() if interactive else nullcontext():
            ended = await streams.both_ways(pass_output(socket), pass_input(socket))
    if ended["message"]:
        click.echo(f"roost: {plain(ended['message'])}", err=True)
    return ended["code"]


async def forward(workspace: AsyncWorkspace, ports: list[tuple[int, int]], address: str) -> None:
    """Listen on local ports for ever, and carry each connection to the workspace."""
    await workspace.refresh()  # from here on by its id, which a rename leaves alone
    for local, remote in ports:
        try:
            listener = await asyncio.start_server(partial(_carry, workspace, remote), address, local)
        except OSError as error:
            message = f"Cannot listen on port {local}: {error.strerror}. Choose another, as LOCAL:{remote}."
            raise Refused(message) from None
        click.echo(f"Forwarding {address}:{listener.sockets[0].getsockname()[1]} to {plain(workspace.name)}:{remote}")
    await asyncio.Future()


async def _carry(
    workspace: AsyncWorkspace, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def outward(socket: AsyncSocket) -> None:
        with suppress(ConnectionFailed):
            while data := await reader.read(streams.CHUNK_BYTES):
                await socket.send(data)
            await socket.send({"type": "end"})

    async def inward(socket: AsyncSocket) -> None:
        while isinstance(item := await socket.receive(), bytes):
            writer.write(item)
            await writer.drain()
        writer.write_eof()
        with suppress(ConnectionFailed):  # the server closes once the other direction has ended too
            await socket.receive()

    try:
        async with await workspace.socket(f"/ports/{port}") as socket:
            await streams.both_ways(inward(socket), outward(socket))
    except RoostError as error:
        Refused(error.message).show()
        writer.transport.abort()
    except (OSError, asyncio.CancelledError):  # the local program has gone, or Ctrl-C
        pass
    finally:
        writer.close()
