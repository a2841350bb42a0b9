"""Tables and progress for people, and JSON for programs. Only results go to stdout."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import click

Columns = Mapping[str, Callable[[dict[str, Any]], object]]

_COLOURS = {"running": "green", "ready": "green", "suspended": "blue", "stopped": "dim", "failed": "red"}


def plain(value: object) -> str:
    """Text from a server or a guest must not drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def show(items: Sequence[dict[str, Any]] | dict[str, Any], columns: Columns, as_json: bool, none: str = "") -> None:
    if as_json:
        return click.echo(json.dumps(items, indent=2))
    if not items:
        return click.echo(none, err=True)
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in columns:
        table.add_column(title.upper(), overflow="fold")
    for item in [items] if isinstance(items, dict) else items:
        cells = {title: plain(cell(item)) for title, cell in columns.items()}
        table.add_row(
            *(Text(text, _COLOURS.get(text, "") if title == "state" else "") for title, text in cells.items())
        )
    return Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def age(item: dict[str, Any]) -> str:
    seconds = max((datetime.now(UTC) - datetime.fromisoformat(item["created_at"])).total_seconds(), 0)
    for unit, unit_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= unit_s:
            return f"{seconds // unit_s:.0f}{unit}"
    return f"{seconds:.0f}s"


def labels(item: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in item["labels"].items())


@contextmanager
def working(title: str) -> Iterator[None]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(plain(title))):
        yield


@contextmanager
def transferring(title: str, total_bytes: int | None) -> Iterator[Callable[[bytes], bytes]]:
    """Yields a function that counts a chunk and hands it back."""
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    name = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(name, *columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(plain(title if len(title) <= 30 else f"...{title[-27:]}"), total=total_bytes)

        def count(chunk: bytes) -> bytes:
            bar.advance(task, len(chunk))
            return chunk

        yield count
