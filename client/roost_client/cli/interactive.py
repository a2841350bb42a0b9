"""The commands that stay connected."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from roost_client.cli import options, streams, terminal, tunnels
from roost_client.cli.connection import Refused, connect, refusals, run_async

_FAILED, _INTERRUPTED = 255, 130


@contextmanager
def _own_failures_apart() -> Iterator[None]:
    """Exit with 255 when Roost fails, as ssh does, so that 1 always comes from the command."""
    try:
        with refusals():
            yield
    except Refused as error:
        error.show()
        raise SystemExit(_FAILED) from None
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


@click.command()
@options.workspace
@click.argument("name", metavar="[TERMINAL]", default="main")
def shell(workspace: str, name: str) -> None:
    """Attach to a lasting terminal, the same that the browser shows. Enter, ~ and . leave it running."""
    if not streams.has_terminal():
        raise click.UsageError("This needs a terminal. Use `roost exec` in scripts.")
    with _own_failures_apart():
        raise SystemExit(run_async(workspace, lambda box: terminal.attach(box, name)))


@click.command("exec", context_settings={"allow_interspersed_args": False})
@options.workspace
@click.argument("command", nargs=-1, required=True)
@click.option("--cwd", "-w", help="Run in this folder.")
@options.env
@options.user
@click.option("--timeout-s", type=float, help="Then kill it, with all that it started, and exit with 124.")
@click.option("--tty", "-t", is_flag=True, help="Run it on a terminal.")
@click.option("--no-stdin", "-n", is_flag=True, help="Leave stdin unread.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON when it has ended. It gets no stdin.")
def exec_command(
    workspace: str, command: Sequence[str], tty: bool, no_stdin: bool, as_json: bool, **fields: Any
) -> None:
    """Run a command, and exit as it did. One word is a line for the shell; several are a program and its arguments."""
    words = command[1:] if command[0] == "--" else command
    if not words or words[0].startswith("-"):
        raise click.UsageError("Give options first, then the workspace, then the command.")
    body = options.given(**fields, command=words[0] if len(words) == 1 else words)
    with _own_failures_apart():
        if as_json:
            result = connect().workspaces.ref(workspace).exec(**{"timeout_s": None} | body)
            click.echo(json.dumps(result.raw, indent=2))
            raise SystemExit(result.exit_code)
        raise SystemExit(run_async(workspace, lambda box: tunnels.execute(box, body, tty=tty, read_stdin=not no_stdin)))


def _port_pairs(context: click.Context, parameter: click.Parameter, words: Sequence[str]) -> list[tuple[int, int]]:
    pairs = []
    for word in words:
        found = re.fullmatch(r"(?:(\d{1,5}):)?(\d{1,5})", word)
        local, remote = (int(found[1] or found[2]), int(found[2])) if found else (0, 0)
        if not (local < 2**16 and 0 < remote < 2**16):
            raise click.BadParameter(f"write {word!r} as PORT or LOCAL:PORT, each up to 65535")
        pairs.append((local, remote))
    return pairs


@click.command()
@options.workspace
@click.argument("ports", nargs=-1, required=True, callback=_port_pairs, metavar="[LOCAL:]PORT...")
@click.option("--address", default="127.0.0.1", show_default=True, help="The local address to listen on.")
def forward(workspace: str, ports: list[tuple[int, int]], address: str) -> None:
    """Make a workspace's ports local, until Ctrl-C. LOCAL 0 takes any free port."""
    with _own_failures_apart():
        run_async(workspace, lambda box: tunnels.forward(box, ports, address))
