"""The commands that talk to a Roost over its API. They need no server on this machine, and import none of it."""

import click

from roost.client import account, copying, interactive, mcp, snapshots, volumes, workspaces

COMMANDS: list[click.Command] = [
    *(account.login, account.logout, account.usage, account.ssh_key),
    *(workspaces.ls, workspaces.create, workspaces.fork, workspaces.rm, *workspaces.LIFECYCLE),
    *(interactive.shell, interactive.exec_command, interactive.forward, copying.cp),
    *(snapshots.snapshot, volumes.volume, mcp.mcp),
]
