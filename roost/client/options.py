"""Arguments and options that several commands share."""

import os
import sys
from collections.abc import Sequence

import click

from roost.client.server import Json, Server, names_in, route


def _pairs(context: click.Context, parameter: click.Parameter, words: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not has_value and parameter.name == "env" and name in os.environ:
            value = os.environ[name]  # which keeps a secret out of the shell's history
        elif not (name and has_value):
            raise click.BadParameter(f"write {word!r} as NAME=VALUE")
        pairs[name] = value
    return pairs


as_json = click.option("--json", "as_json", is_flag=True, help="Print the API's JSON instead of a table.")
workspace = click.argument("workspace", shell_complete=names_in("/workspaces"))
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
user = click.option("--user", "-u", help="Act as this user of the workspace.")
labels = click.option(
    "--label", "-l", "labels", multiple=True, callback=_pairs, metavar="KEY=VALUE", help="Add a label."
)
selectors = click.option("--label", "-l", multiple=True, metavar="KEY[=VALUE]", help="Only those with this label.")
env = click.option(
    "--env", "-e", multiple=True, callback=_pairs, metavar="NAME[=VALUE]", help="Set a variable, or pass one of yours."
)
runtime = click.option("--runtime", type=click.Choice(["microvm", "gvisor", "container"], case_sensitive=False))


def confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise click.UsageError("This cannot be undone, and there is no terminal to ask on. Add --yes.")
    if not yes:
        click.confirm(question, abort=True, err=True)


def delete(server: Server, collection: str, items: Sequence[Json], loss: str, yes: bool) -> None:
    """They have all been looked up, so a misspelt name deletes none."""
    unique = {item["id"]: item["name"] for item in items}
    if unique:
        confirm(f"Delete {', '.join(unique.values())} {loss}?", yes)
    for id in unique:
        server.call("DELETE", route(collection, id))
