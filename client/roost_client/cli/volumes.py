"""Volumes."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import click

from roost_client.cli import options, output
from roost_client.cli.connection import connect, names_in

COLUMNS: output.Columns = {
    "name": itemgetter("name"),
    "state": itemgetter("state"),
    "size": lambda item: f"{item['size_gib']} GiB",
    "attached": lambda item: ", ".join(f"{each['workspace']}:{each['path']}" for each in item["attachments"]),
    "age": output.age,
    "labels": output.labels,
}

_name = click.argument("name", shell_complete=names_in("/volumes"))
_restart = click.option("--restart", is_flag=True, help="Restart the workspace if its runtime needs that.")


@click.group()
def volume() -> None:
    """Manage disks that outlive workspaces."""


@volume.command()
@options.selectors
@options.as_json
def ls(label: Sequence[str], as_json: bool) -> None:
    """List the team's volumes."""
    items = connect().volumes.list(labels=label)
    output.show(items, COLUMNS, as_json, "No volumes. `roost volume create` makes one.")


@volume.command()
@click.argument("name", required=False)
@click.option("--size-gib", type=int)
@options.runtime
@options.labels
@options.as_json
def create(as_json: bool, **fields: Any) -> None:
    """Create a volume."""
    output.show(connect().volumes.create(**options.given(**fields)), COLUMNS, as_json)


@volume.command()
@_name
@options.workspace
@click.option("--path", help="By default /data.")
@click.option("--read-only", is_flag=True)
@_restart
@options.as_json
def attach(name: str, workspace: str, as_json: bool, **fields: Any) -> None:
    """Mount a volume in a workspace."""
    roost = connect()
    roost.workspaces.ref(workspace).attach(name, **options.given(**fields))
    output.show(roost.volumes.get(name), COLUMNS, as_json)


@volume.command()
@_name
@options.workspace
@_restart
@options.as_json
def detach(name: str, workspace: str, restart: bool, as_json: bool) -> None:
    """Take a volume out of a workspace."""
    roost = connect()
    roost.workspaces.ref(workspace).detach(name, restart=restart)
    output.show(roost.volumes.get(name), COLUMNS, as_json)


@volume.command()
@_name
@click.option("--size-gib", type=int, required=True)
@_restart
@options.as_json
def grow(name: str, as_json: bool, **fields: Any) -> None:
    """Make a volume larger."""
    output.show(connect().volumes.get(name).update(**fields), COLUMNS, as_json)


@volume.command()
@click.argument("names", nargs=-1, required=True, shell_complete=names_in("/volumes"))
@options.yes
@options.as_json
def rm(names: Sequence[str], yes: bool, as_json: bool) -> None:
    """Delete volumes for good."""
    options.delete(list(map(connect().volumes.get, names)), "with all files", yes, as_json)
