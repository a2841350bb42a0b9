"""Bytes in and out: single files, and folders as tar. Nothing is held whole."""

from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass

from pydantic import NonNegativeInt

from common.streams import started
from machines.relay.client import Stream
from workspaces.agent import calls
from workspaces.agent.files import schemas
from workspaces.agent.files.entries import arguments
from workspaces.agent.guests import Guest
from workspaces.agent.replies import Reply, checked, malformed_reply, only_bytes

MAX_UPLOAD_BYTES = 2**40
"""The disk that an upload goes to sets the real limit."""


class _Header(Reply):
    size_bytes: NonNegativeInt | None


@dataclass
class Download:
    """Bytes on their way from a guest. Read `chunks` to the end, or close it."""

    chunks: AsyncGenerator[bytes, None]
    size_bytes: int | None = None


async def read(guest: Guest, wanted: schemas.ReadIn) -> Download:
    """Start downloading a file. If the guest refuses, the error is raised here, before the first byte."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with calls.open_with_retry(guest, "files.read", arguments(wanted)) as (stream, header):
            download.size_bytes = size = checked(_Header, header).size_bytes
            passed = 0
            async for chunk in only_bytes(stream):
                passed += len(chunk)
                if size is not None and passed > size:  # the surplus would pass for the next reply on the connection
                    raise malformed_reply()
                yield chunk
            if size not in (None, passed):
                raise malformed_reply()

    download = Download(chunks())
    download.chunks = await started(download.chunks)
    return download


async def write(
    guest: Guest, wanted: schemas.WriteIn, chunks: AsyncIterable[bytes], attributes: dict[str, str] | None = None
) -> schemas.Entry:
    """Write a file, creating missing folders. If `chunks` raises or is cancelled, the old file stays as it was."""
    async with calls.open_with_retry(guest, "files.write", arguments(wanted) | {"xattrs": attributes}) as (stream, _):
        return checked(schemas.Entry, await _send_all(chunks, stream))


async def pack(guest: Guest, wanted: schemas.PackIn) -> Download:
    async def chunks() -> AsyncGenerator[bytes, None]:
        async with calls.open_once(guest, "files.pack", arguments(wanted)) as stream:
            await stream.end()  # the agent gives its result once both directions have ended
            async for chunk in only_bytes(stream):
                yield chunk
            await stream.result()

    return Download(await started(chunks()))


async def unpack(guest: Guest, wanted: schemas.PathIn, chunks: AsyncIterable[bytes]) -> schemas.Unpacked:
    async with calls.open_once(guest, "files.unpack", arguments(wanted)) as stream:
        return checked(schemas.Unpacked, await _send_all(chunks, stream))


async def _send_all(chunks: AsyncIterable[bytes], stream: Stream) -> object:
    async for chunk in chunks:
        await stream.send(chunk)
    await stream.end()
    return await stream.result()
