"""Snapshots of workspaces."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import click

from roost.client import options, output, workspaces
from roost.client.server import Server, given, names_in, route

COLUMNS: output.Columns = {
    "name": itemgetter("name"),
    "id": itemgetter("id"),
    "state": itemgetter("state"),
    "holds": lambda item: "files and processes" if item["memory"] else "files",
    "age": output.age,
    "labels": output.labels,
}


@click.group()
def snapshot() -> None:
    """Save a workspace as it is, and go back to that."""


@snapshot.command()
@options.workspace
@click.argument("name", required=False)
@options.labels
@options.as_json
def create(workspace: str, as_json: bool, **fields: Any) -> None:
    """Take a snapshot."""
    with output.working(f"Saving {workspace}"):
        taken = Server.current().call("POST", route("workspaces", workspace, "snapshots"), given(**fields))
    output.show(taken, COLUMNS, as_json)


@snapshot.command()
@click.argument("workspace", required=False, shell_complete=names_in("/workspaces"))
@options.as_json
def ls(workspace: str | None, as_json: bool) -> None:
    """List the snapshots of a workspace, or of the whole team."""
    items = Server.current().items(route("workspaces", workspace, "snapshots") if workspace else "/snapshots")
    output.show(items, COLUMNS, as_json, "No snapshots. `roost snapshot create` takes one.")


@snapshot.command()
@options.workspace
@click.argument("name", shell_complete=names_in("/snapshots"))
@click.option("--keep-volumes", is_flag=True, help="Leave attached volumes as they are.")
@options.yes
@options.as_json
def restore(workspace: str, name: str, keep_volumes: bool, yes: bool, as_json: bool) -> None:
    """Put a workspace back to a snapshot."""
    options.confirm(f"Lose all that has happened in {workspace} since {name}?", yes)
    body = {"snapshot": name, "volumes": "keep" if keep_volumes else "restore"}
    with output.working(f"Restoring {workspace}"):
        restored = Server.current().call("POST", route("workspaces", workspace, "restore"), body)
    output.show(restored, workspaces.COLUMNS, as_json)


@snapshot.command()
@click.argument("names", nargs=-1, required=True, shell_complete=names_in("/snapshots"))
@options.yes
@options.as_json
def rm(names: Sequence[str], yes: bool, as_json: bool) -> None:
    """Delete snapshots for good."""
    server = Server.current()
    items = [server.call("GET", route("snapshots", name)) for name in names]
    options.delete(server, "snapshots", items, "for good", yes)
    output.show(items, {"deleted": itemgetter("name")}, as_json)
