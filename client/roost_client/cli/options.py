"""Arguments and options that several commands share."""

import os
import sys
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import click

from roost_client import Snapshot, Volume, Workspace
from roost_client.cli import output
from roost_client.cli.connection import names_in


def pairs(context: click.Context, parameter: click.Parameter, words: Sequence[str]) -> dict[str, str]:
    found = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not has_value and parameter.name == "env" and name in os.environ:
            value = os.environ[name]  # which keeps a secret out of the shell's history
        elif not (name and has_value):
            raise click.BadParameter(f"write {word!r} as NAME=VALUE")
        found[name] = value
    return found


TEXT_FILE = click.File(encoding="utf-8-sig", errors="replace")

as_json = click.option("--json", "as_json", is_flag=True, help="Print the API's JSON instead of a table.")
workspace = click.argument("workspace", shell_complete=names_in("/workspaces"))
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
user = click.option("--user", "-u", help="Act as this user of the workspace.")
labels = click.option(
    "--label", "-l", "labels", multiple=True, callback=pairs, metavar="KEY=VALUE", help="Add a label."
)
selectors = click.option("--label", "-l", multiple=True, metavar="KEY[=VALUE]", help="Only those with this label.")
env = click.option(
    "--env", "-e", multiple=True, callback=pairs, metavar="NAME[=VALUE]", help="Set a variable, or pass one of yours."
)
runtime = click.option("--runtime", type=click.Choice(["microvm", "gvisor", "container"], case_sensitive=False))


def confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise click.UsageError("This cannot be undone, and there is no terminal to ask on. Add --yes.")
    if not yes:
        click.confirm(question, abort=True, err=True)


def delete(items: Sequence[Workspace | Volume | Snapshot], loss: str, yes: bool, as_json: bool, none: str = "") -> None:
    """Ask, delete and report. The items have all been looked up, so a misspelt name deletes none."""
    unique, shown = {item.id: item for item in items}.values(), [item.raw for item in items]
    if unique:
        confirm(f"Delete {', '.join(item.name for item in unique)} {loss}?", yes)
    for item in unique:
        item.delete()
    output.show(shown, {"deleted": itemgetter("name")}, as_json, none)


def given(**values: Any) -> Any:
    """Drop the options that were left out, so that the server's defaults hold."""
    return {name: value for name, value in values.items() if value not in (None, (), [], {})}
