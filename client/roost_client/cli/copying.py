"""`roost cp`: files and folders, to and from a workspace."""

import os
import posixpath
import sys
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from roost_client import NotFound
from roost_client.cli import options, output
from roost_client.cli.connection import connect, names_in
from roost_client.sync.files import Files


def _is_remote(place: str) -> bool:
    return ":" in place[1:] and "/" not in place.partition(":")[0]


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return names_in("/workspaces", ":")(context, parameter, typed) * bool(typed) or [CompletionItem(typed, type="file")]


@click.command()
@click.argument("source", shell_complete=_complete)
@click.argument("destination", shell_complete=_complete)
@options.user
def cp(source: str, destination: str, user: str | None) -> None:
    """Copy a file or folder to or from WORKSPACE:PATH. `-` is stdin or stdout."""
    if _is_remote(source) == _is_remote(destination):
        raise click.UsageError("Write one side, and only one, as WORKSPACE:PATH.")
    workspace, _, path = (source if _is_remote(source) else destination).partition(":")
    files = connect().workspaces.ref(workspace).files
    if _is_remote(source):
        _download(files, path or ".", destination, user)
    else:
        _upload(files, source, path or ".", user)


def _name_in(path: str) -> str:
    """Return the last part of a path, or `.` for a folder that is not named, whose contents then go straight across."""
    name = posixpath.basename(path.rstrip("/"))
    return "." if name in ("", "..", "~") else name


def _is_folder(files: Files, path: str, user: str | None) -> bool:
    try:
        return files.stat(path, follow=True, user=user).type == "directory"
    except NotFound as error:
        if error.code != "file_not_found":
            raise
        return False


def _upload(files: Files, source: str, path: str, user: str | None) -> None:
    if source != "-" and (path.endswith("/") or _is_folder(files, path, user)):
        path = posixpath.join(path, _name_in(source.replace(os.sep, "/")))
    with output.transferring(source) as progress:
        files.upload(sys.stdin.buffer if source == "-" else source, path, on_progress=progress, user=user)


def _download(files: Files, path: str, destination: str, user: str | None) -> None:
    if destination != "-" and (destination.endswith("/") or Path(destination).is_dir()):
        # The name is the one that was typed: a guest does not choose where its bytes go.
        destination = str(Path(destination, _name_in(path)))
    with output.transferring(path) as progress:
        files.download(path, sys.stdout.buffer if destination == "-" else destination, on_progress=progress, user=user)
