"""Images."""

import sys
from collections.abc import Sequence
from operator import itemgetter
from typing import IO, Any

import click

from roost_client.cli import options, output
from roost_client.cli.connection import connect, names_in

COLUMNS: output.Columns = {
    "name": itemgetter("name"),
    "source": itemgetter("source"),
    "size": lambda item: f"{item['size_bytes'] / 2**20:.0f} MiB",
    "age": output.age,
    "labels": output.labels,
}


@click.group()
def image() -> None:
    """Manage what workspaces start from. A build goes on if this command is interrupted."""


@image.command()
@options.selectors
@options.as_json
def ls(label: Sequence[str], as_json: bool) -> None:
    """List the images that the team can use."""
    output.show(connect().images.list(labels=label), COLUMNS, as_json, "No image has that label.")


@image.command()
@click.argument("name")
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--file", "-f", type=options.TEXT_FILE, help="By default FOLDER/Dockerfile.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Do not upload these.")
@click.option("--build-arg", "args", multiple=True, callback=options.pairs, metavar="NAME=VALUE")
@click.option("--target", help="The stage to end with.")
@click.option("--no-cache", is_flag=True)
@options.runtime
@options.labels
@options.as_json
def build(name: str, folder: str, file: IO[str] | None, as_json: bool, **fields: Any) -> None:
    """Upload a folder and build its Dockerfile, showing the log."""
    settings = options.given(**fields, dockerfile=file and file.read())
    with output.transferring(folder) as progress:
        built = connect().images.build(name, folder, on_progress=progress, on_log=output.log, **settings)
    output.show(built, COLUMNS, as_json)


@image.command()
@click.argument("name")
@click.argument("reference")
@options.labels
@options.as_json
def pull(name: str, as_json: bool, **fields: Any) -> None:
    """Copy an image from a registry, showing the log."""
    output.show(connect().images.build(name, on_log=output.log, **fields), COLUMNS, as_json)


@image.command()
@click.argument("name")
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@options.as_json
def load(name: str, archive: str, as_json: bool) -> None:
    """Upload an OCI archive, or what `docker save` writes. `-` is stdin."""
    source = sys.stdin.buffer if archive == "-" else archive
    with output.transferring(archive) as progress:
        loaded = connect().images.load(name, source, on_progress=progress, on_log=output.log)
    output.show(loaded, COLUMNS, as_json)


@image.command()
@click.argument("names", nargs=-1, required=True, shell_complete=names_in("/images"))
@options.yes
@options.as_json
def rm(names: Sequence[str], yes: bool, as_json: bool) -> None:
    """Delete images. Workspaces that were made from them go on working."""
    images = connect().images
    found = [images.get(name) for name in dict.fromkeys(names)]
    options.confirm(f"Delete {', '.join(each.name for each in found)} for good?", yes)
    for each in found:
        images.delete(each.name)
    output.show(found, {"deleted": itemgetter("name")}, as_json)
