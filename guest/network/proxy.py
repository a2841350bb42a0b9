"""The way out of a guest with no interface: a port on loopback whose connections become streams to the host's proxy."""

import asyncio
import os
from contextlib import suppress

from guest import wire, workspace
from guest.network import PROXY, files
from guest.server import server
from guest.stream import splice

_URL = f"http://{PROXY[0]}:{PROXY[1]}"
_SSH_SETTINGS = "/etc/ssh/ssh_config.d/roost-proxy.conf"
# The test keeps the file harmless on a disk that has moved to another runtime.
_SSH_THROUGH_PROXY = f"""Match host *,!localhost,!127.*,!::1 exec "test $https_proxy = {_URL} 2>/dev/null"
    ProxyCommand {workspace.TOOLS}/bin/run guest.network.tunnel %h %p
"""


async def listen() -> None:
    await asyncio.start_server(_carry, *PROXY, backlog=256, limit=wire.CHUNK_BYTES)


def configure_ssh() -> None:
    """Send ssh through the proxy with a settings file, since it reads no proxy variable."""
    if os.path.isdir("/etc/ssh"):
        files.write(_SSH_SETTINGS, _SSH_THROUGH_PROXY.encode())


def announce(hostname: str) -> dict[str, str]:
    """Return the environment variables that send programs through this proxy."""
    variables = {"http_proxy": _URL, "https_proxy": _URL, "no_proxy": f"localhost,127.0.0.1,::1,{hostname}"}
    return variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError), server.open("egress") as stream:
            await splice(stream, reader, writer, answering=False)
    finally:
        writer.close()
