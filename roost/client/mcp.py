"""`roost mcp`."""

import asyncio

import click

from roost.client.server import Server


@click.command()
def mcp() -> None:
    """Serve Roost's MCP tools on stdin and stdout, for a client that starts its servers itself."""
    from gateways.mcp import stdio

    server = Server.current()
    asyncio.run(stdio.serve(f"{server.url}/mcp", server.api_key))
