"""The commands that stay connected. Their work is in `sockets`, which is imported late to keep the others quick."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from roost.client import options
from roost.client.server import Refused, Server, given, route

_FAILED, _INTERRUPTED = 255, 130


@contextmanager
def _own_failures_apart() -> Iterator[None]:
    """As in ssh, so that 1 always comes from the command."""
    try:
        yield
    except Refused as error:
        error.show()
        raise SystemExit(_FAILED) from None
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


@click.command()
@options.workspace
@click.argument("terminal", default="main")
def shell(workspace: str, terminal: str) -> None:
    """Attach to a lasting terminal, the same that the browser shows. Enter, ~ and . leave it running."""
    from roost.client import sockets
    from roost.client import terminal as attaching

    if not sockets.has_terminal():
        raise click.UsageError("This needs a terminal. Use `roost exec` in scripts.")
    with _own_failures_apart():
        raise SystemExit(attaching.attach(Server.current(), workspace, terminal))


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
    body = given(**fields, command=words[0] if len(words) == 1 else words)
    with _own_failures_apart():
        server = Server.current()
        if as_json:
            result = server.call("POST", route("workspaces", workspace, "exec"), {"timeout_s": None, **body})
            click.echo(json.dumps(result, indent=2))
            raise SystemExit(result["exit_code"])
        from roost.client import sockets

        raise SystemExit(sockets.execute(server, workspace, body, tty=tty, read_stdin=not no_stdin))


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
    from roost.client import sockets

    with _own_failures_apart():
        sockets.forward(Server.current(), workspace, ports, address)
