"""The `roost` command. Server code is imported inside each command, so that the others start quickly."""

import contextlib
import os
import re
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from machines.errors import MachineError, PlatformFault
from machines.layout import Layout
from roost.host.errors import HostError
from roost_client import cli as client

data_dir_option = click.option(
    "--data-dir",
    "layout",
    type=click.Path(file_okay=False, readable=False, resolve_path=True, path_type=Path),
    callback=lambda context, parameter, path: Layout(path),
    default="/var/lib/roost",
    envvar="ROOST_DATA_DIR",
    show_default=True,
    help="Where disks, the database and logs are kept.",
)


def _origin(context: click.Context, parameter: click.Parameter, url: str | None) -> str | None:
    if url is None:
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.lower())
        origin = f"{parts.scheme}://{parts.netloc}"
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and origin == url.lower().rstrip("/")
        ):
            return origin
    raise click.BadParameter("give a scheme and a host with no path, such as https://roost.example.com")


def _check_apart(url: str, preview_url: str) -> None:
    """A page can set cookies for any domain above its own, short of a top-level one."""
    dashboard, previews = urlsplit(url).hostname or "", urlsplit(preview_url).hostname or ""
    if not re.fullmatch(r"\*(\.[a-z0-9-]+)+", previews):
        raise click.BadParameter("give a wildcard, such as https://*.example.dev", param_hint="--preview-url")
    domain = previews.removeprefix("*.")
    nested = f".{dashboard}".endswith(f".{domain}") or domain.endswith(f".{dashboard}")
    # Only over TLS can the dashboard's cookies be kept from a sibling, by their __Host- prefix.
    siblings = dashboard.split(".")[-2:] == domain.split(".")[-2:] and not url.startswith("https:")
    if domain != "localhost" and (nested or siblings):
        message = f"pages under {domain} could reach the cookies of {dashboard}; give previews a domain of their own"
        raise click.BadParameter(message, param_hint="--preview-url")


def _gateway_address(context: click.Context, parameter: click.Parameter, address: str | None) -> str | None:
    if address is None:
        return None
    from machines.peers import tls

    with contextlib.suppress(ValueError):
        host, port = tls.split(address)
        if port >= 1024 and host not in ("0.0.0.0", "::"):
            return tls.address_of(host, port)
    raise click.BadParameter("give an address that other hosts can reach, such as 10.0.0.1:8443; ports start at 1024")


@contextlib.contextmanager
def _as_root() -> Iterator[None]:
    if os.geteuid() != 0:
        raise click.ClickException("This command needs root, to mount disks and start guests. Run it with sudo.")
    try:
        yield
    except (HostError, MachineError, PlatformFault, OSError) as error:
        raise click.ClickException(str(error)) from error


@click.group(cls=client.Group, commands=client.COMMANDS)
@click.version_option(package_name="roost")
def main() -> None:
    """Roost: persistent Linux workspaces on your own machine."""


@main.command()
@data_dir_option
@click.option("--host", default="127.0.0.1", envvar="ROOST_LISTEN", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1024, 65535), default=8000, envvar="ROOST_PORT", show_default=True)
@click.option("--url", envvar="ROOST_PUBLIC_URL", callback=_origin, help="Where users reach Roost, if through a proxy.")
@click.option(
    "--preview-url",
    envvar="ROOST_PREVIEW_URL",
    callback=_origin,
    help="Where previews are served, such as https://*.example.dev.  [default: http://*.localhost:PORT]",
)
@click.option(
    "--ssh-port",
    type=click.IntRange(0, 65535),
    envvar="ROOST_SSH_PORT",
    help="The SSH gateway's port, or 0 for no gateway.  [default: 2222 if it is free]",
)
@click.option(
    "--door",
    envvar="ROOST_DOOR",
    callback=_gateway_address,
    metavar="ADDRESS[:PORT]",
    help="Where other hosts reach this one. It is remembered; the port is 8443 unless given.",
)
def up(layout: Layout, door: str | None, **serving: Any) -> None:
    """Run Roost in the foreground. Ctrl-C suspends the running workspaces and stops."""
    from roost.host import cluster

    _serve(layout, lambda: cluster.set_gateway_address(layout, door) if door else None, **serving)


@main.command(params=[each for each in up.params if each.name not in ("url", "preview_url")])
@click.argument("token", envvar="ROOST_JOIN_TOKEN")
@click.option("--name", default=lambda: socket.gethostname().lower(), help="[default: this machine's host name]")
def join(layout: Layout, token: str, name: str, door: str | None, **serving: Any) -> None:
    """Make this machine a host of another Roost, and run it as `roost up` does from then on.

    An admin gets the TOKEN on the Hosts page. The door is by default on the address that reaches the first host.
    """
    from machines.peers.tokens import Token
    from roost.host import cluster

    try:
        parsed = Token.parse(token)
    except ValueError:
        raise click.BadParameter("it is cut short or mistyped; copy all of it", param_hint="TOKEN") from None
    _serve(layout, lambda: cluster.join(layout, parsed, name.lower(), door), url=None, preview_url=None, **serving)


def _serve(
    layout: Layout,
    connect_hosts: Callable[[], None],
    host: str,
    port: int,
    url: str | None,
    preview_url: str | None,
    ssh_port: int | None,
) -> None:
    from roost.host.up import Listener, up

    listener = Listener(host, port)
    url, preview_url = url or listener.url, preview_url or f"http://*.localhost:{port}"
    _check_apart(url, preview_url)
    if ssh_port and ssh_port < 1024:
        raise click.BadParameter("the gateway runs unprivileged, so give a port from 1024 up", param_hint="--ssh-port")
    with _as_root():
        up(layout, listener, url, preview_url, ssh_port, connect_hosts)


@main.command()
@data_dir_option
def doctor(layout: Layout) -> None:
    """Say what this host can run, and how to mend what it cannot."""
    from roost.host.doctor import examine

    with _as_root():
        findings = examine(layout)
    for finding in findings:
        colour = {"ok": "green", "warning": "yellow", "problem": "red"}[finding.level]
        click.echo(f"{click.style(f'{finding.level:8}', fg=colour)} {finding.subject:13} {finding.text}".rstrip())
    if any(finding.level == "problem" for finding in findings):
        raise SystemExit(1)


password_option = click.option(
    "--password-file",
    type=click.Path(readable=False, path_type=Path),
    envvar="ROOST_BACKUP_PASSWORD_FILE",
    help="A file with the password that encrypts the backups. Without one, ROOST_BACKUP_PASSWORD is used, if set.",
)


@main.command()
@data_dir_option
@password_option
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    metavar="N",
    help="For a timer: afterwards, remove all but the last N of the backups that were made with --keep.",
)
@click.argument("destination")
def backup(layout: Layout, password_file: Path | None, keep: int | None, destination: str) -> None:
    """Add a backup of the database, keys and every host's disks to a folder or s3://BUCKET/PREFIX.

    Workspaces keep running. Only what the destination lacks is stored.
    """
    from roost.host.backups import commands

    with _as_root():
        commands.backup(layout, destination, password_file, keep)


@main.command()
@data_dir_option
@password_option
@click.option("--backup", "backup_id", metavar="ID", help="One from `roost backups list`.  [default: the newest]")
@click.option(
    "--take-over",
    "gone",
    metavar="HOST",
    multiple=True,
    help="A joined host that is gone for good: restore its disks here, and forget it. Repeat it for several.",
)
@click.argument("source")
def restore(
    layout: Layout, password_file: Path | None, backup_id: str | None, gone: tuple[str, ...], source: str
) -> None:
    """Fill an empty data folder from a backup, checking every checksum."""
    from roost.host.backups import commands

    with _as_root():
        commands.restore(layout, source, password_file, backup_id, gone)


@main.group()
def backups() -> None:
    """List, verify and remove the backups in a folder or s3://BUCKET/PREFIX."""


@backups.command("list")
@password_option
@click.argument("place")
def list_backups(password_file: Path | None, place: str) -> None:
    """Show the backups, oldest first."""
    from roost.host.backups import commands

    with _as_root():
        commands.show(place, password_file)


@backups.command("verify")
@password_option
@click.option("--repair", is_flag=True, help="Remove damaged chunks, so that the next backup stores them again.")
@click.argument("place")
@click.argument("backup_id", metavar="[ID]", required=False)
def verify_backups(password_file: Path | None, repair: bool, place: str, backup_id: str | None) -> None:
    """Read all backups, or one, and check every checksum."""
    from roost.host.backups import commands

    with _as_root():
        commands.verify(place, password_file, backup_id, repair=repair)


@backups.command("remove")
@password_option
@click.argument("place")
@click.argument("backup_id", metavar="ID")
def remove_backup(password_file: Path | None, place: str, backup_id: str) -> None:
    """Remove a backup, and free the space that no other needs."""
    from roost.host.backups import commands

    with _as_root():
        commands.remove(place, password_file, backup_id)


@main.command()
@data_dir_option
def adopt(layout: Layout) -> None:
    """Make a pair of the data folder and the database in DATABASE_URL, after `roost up` has refused them.

    Nothing is deleted. Disks that the database does not know are listed in the admin panel, and workspaces whose disks
    the folder lacks cannot start.
    """
    from roost.host.up import adopt

    with _as_root():
        adopt(layout)


@main.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@data_dir_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(layout: Layout, arguments: tuple[str, ...]) -> None:
    """Run a Django management command against a running Roost."""
    from roost.host import environment, services

    with _as_root():
        job = services.once("manage", environment.in_use(layout), "django", *arguments)
        os.execve(job.argv[0], tuple(job.argv), job.env)
