"""The `roost` commands that talk to a Roost over its API. The server's `roost` adds its own to these."""

from importlib.metadata import entry_points
from typing import Any

import click

from roost_client.cli import account, copying, images, interactive, mcp, snapshots, volumes, workspaces
from roost_client.cli.connection import refusals

COMMANDS: list[click.Command] = [
    *(account.login, account.logout, account.usage, account.ssh_key),
    *(workspaces.ls, workspaces.create, workspaces.fork, workspaces.rm, *workspaces.LIFECYCLE),
    *(interactive.shell, interactive.exec_command, interactive.forward, copying.cp),
    *(snapshots.snapshot, volumes.volume, images.image, mcp.mcp),
]


class Group(click.Group):
    """Shows the errors of the commands in it as one line each."""

    def invoke(self, ctx: click.Context) -> Any:
        with refusals():
            return super().invoke(ctx)


@click.group(cls=Group, commands=COMMANDS)
@click.version_option(package_name="roost-client")
def main() -> None:
    """Roost: persistent Linux workspaces."""


def run() -> None:
    """Run the server's `roost` if that is installed too, since both packages write the same script."""
    next((server.load() for server in entry_points(group="roost", name="main")), main)()
