"""Snapshots of workspaces."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import click

from roost_client.cli import options, output, workspaces
from roost_client.cli.connection import connect, names_in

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
        taken = connect().workspaces.ref(workspace).snapshot(**options.given(**fields))
    output.show(taken, COLUMNS, as_json)


@snapshot.command()
@click.argument("workspace", required=False, shell_complete=names_in("/workspaces"))
@options.as_json
def ls(workspace: str | None, as_json: bool) -> None:
    """List the snapshots of a workspace, or of the whole team."""
    items = connect().workspaces.ref(workspace).snapshots() if workspace else connect().snapshots.list()
    output.show(items, COLUMNS, as_json, "No snapshots. `roost snapshot create` takes one.")


@snapshot.command()
@options.workspace
@click.argument("name", shell_complete=names_in("/snapshots"))
@click.option("--keep-volumes", is_flag=True, help="Leave attached volumes as they are.")
@options.yes
@options.as_json
def restore(workspace: str, name: str, keep_volumes: bool, yes: bool, as_json: bool) -> None:
    """Put a workspace back to a snapshot."""
    options.confirm(f"Replace all that has happened in {workspace} since {name}?", yes)
    with output.working(f"Restoring {workspace}"):
        restored = connect().workspaces.ref(workspace).restore(name, keep_volumes=keep_volumes)
    output.show(restored, workspaces.COLUMNS, as_json)
    if restored.undo_snapshot_id and not as_json:
        click.echo(output.plain(f"To undo: roost snapshot restore {restored.id} {restored.undo_snapshot_id}"), err=True)


@snapshot.command()
@click.argument("names", nargs=-1, required=True, shell_complete=names_in("/snapshots"))
@options.yes
@options.as_json
def rm(names: Sequence[str], yes: bool, as_json: bool) -> None:
    """Delete snapshots for good."""
    options.delete(list(map(connect().snapshots.get, names)), "for good", yes, as_json)
