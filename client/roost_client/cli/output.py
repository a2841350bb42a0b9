"""Tables and progress for people, and JSON for programs. Only results go to stdout."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from roost_client.local_files import OnProgress
from roost_client.models import Json, Model

Columns = Mapping[str, Callable[[Json], object]]

_COLOURS = {"running": "green", "ready": "green", "suspended": "blue", "stopped": "dim", "failed": "red"}


def plain(value: object) -> str:
    """Text from a server or a guest must not drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def show(found: Model | Json | Iterable[Model | Json], columns: Columns, as_json: bool, none: str = "") -> None:
    """Print one object or a list of them. `none` is said in place of an empty table."""
    single = isinstance(found, Model | dict)
    listed = [found] if isinstance(found, Model | dict) else found
    items = [item.raw if isinstance(item, Model) else item for item in listed]
    if as_json:
        return click.echo(json.dumps(items[0] if single else items, indent=2))
    if not items:
        return click.echo(none, err=True)
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in columns:
        table.add_column(title.upper(), overflow="fold")
    for item in items:
        cells = {title: plain(cell(item)) for title, cell in columns.items()}
        table.add_row(
            *(Text(text, _COLOURS.get(text, "") if title == "state" else "") for title, text in cells.items())
        )
    return Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def age(item: Json) -> str:
    seconds = max((datetime.now(UTC) - datetime.fromisoformat(item["created_at"])).total_seconds(), 0)
    for unit, unit_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= unit_s:
            return f"{seconds // unit_s:.0f}{unit}"
    return f"{seconds:.0f}s"


def labels(item: Json) -> str:
    return ",".join(f"{key}={value}" for key, value in item["labels"].items())


@contextmanager
def working(title: str) -> Iterator[None]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(plain(title))):
        yield


@contextmanager
def transferring(title: str) -> Iterator[OnProgress]:
    """Show a bar on a terminal, from the first report on."""
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    name = progress.TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with progress.Progress(
        name, *columns, console=console, disable=not sys.stderr.isatty(), redirect_stdout=False
    ) as bar:
        task = bar.add_task(plain(title if len(title) <= 30 else f"...{title[-27:]}"), total=None, visible=False)
        yield lambda done_bytes, total_bytes: bar.update(task, completed=done_bytes, total=total_bytes, visible=True)


def log(text: str) -> None:
    """Print a piece of a build's log on stderr, with its lines but without its control characters."""
    click.echo("\n".join(map(plain, text.split("\n"))), nl=False, file=sys.stderr)
