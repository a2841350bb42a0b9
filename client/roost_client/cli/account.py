"""Logging in, usage and SSH keys."""

import sys
from datetime import UTC, datetime
from operator import itemgetter
from typing import IO
from urllib.parse import urlsplit

import click

from roost_client import RoostError
from roost_client.cli import options, output
from roost_client.cli.connection import Refused, connect, names_in
from roost_client.credentials import Credentials, login_file
from roost_client.wire import route

_FIGURES: output.Columns = {
    "vCPU hours": lambda item: f"{item['vcpu_seconds'] / 3600:.2f}",
    "memory GiB hours": lambda item: f"{item['memory_mib_seconds'] / 1024 / 3600:.2f}",
    "storage GiB hours": lambda item: f"{item['storage_gib_seconds'] / 3600:.2f}",
    "cost": lambda item: f"${item['cost']:.4f}",
    "saved asleep": lambda item: f"${item['saved']:.4f}",
}
_KEYS: output.Columns = {
    "name": itemgetter("name"),
    "fingerprint": itemgetter("fingerprint"),
    "user": lambda item: item["user"]["email"],
    "age": output.age,
}


@click.command()
@click.argument("url", envvar="ROOST_URL")
def login(url: str) -> None:
    """Save the address of a Roost and an API key, which is asked for or read from stdin."""
    url = url if "://" in url else f"https://{url}"
    if sys.stdin.isatty():
        api_key = click.prompt(f"API key (from {url.rstrip('/')}/keys/)", hide_input=True, err=True)
    else:
        api_key = sys.stdin.readline().lstrip("\ufeff")
    server = Credentials.checked(url, api_key)
    me = connect(server.url, server.api_key).request("GET", "/me")
    server.save()
    click.echo(output.plain(f"Logged in to {server.url} as {me['user']['email']}, in the team {me['team']['name']}."))
    if url.startswith("http:") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        click.echo("roost: this address has no TLS, so the network can read your key.", err=True)


@click.command()
def logout() -> None:
    """Forget the saved API key. It stays valid until it is revoked."""
    login_file().unlink(missing_ok=True)


@click.command()
@click.argument("workspace", required=False, shell_complete=names_in("/workspaces"))
@click.option("--by", metavar="workspace|user|key|day|label:KEY", help="Break it down.")
@click.option("--start", type=click.DateTime(), help="In UTC. By default the start of the month, or of the workspace.")
@click.option("--end", type=click.DateTime(), help="In UTC. By default now.")
@options.as_json
def usage(workspace: str | None, by: str | None, as_json: bool, **period: datetime | None) -> None:
    """Show what the team or a workspace has used, and what that costs."""
    params = {name: moment.replace(tzinfo=UTC).isoformat() for name, moment in period.items() if moment}
    if by:
        group, _, label = by.partition(":")
        items = connect().paginate("/usage/breakdown", by=group, label=label, workspace=workspace, **params)
        output.show(items, {group: itemgetter("name"), **_FIGURES}, as_json, "Nothing was used.")
    else:
        total = connect().request("GET", "/usage", params={"workspace": workspace, **params})
        output.show(total, {"since": lambda item: item["start"][:10], **_FIGURES}, as_json)


@click.group("ssh-key")
def ssh_key() -> None:
    """Manage the public keys that SSH admits."""


@ssh_key.command()
@click.argument("file", type=options.TEXT_FILE)
@click.option("--name", help="By default the key's comment.")
@options.as_json
def add(file: IO[str], name: str | None, as_json: bool) -> None:
    """Add a public key, such as ~/.ssh/id_ed25519.pub."""
    if "PRIVATE KEY" in (text := file.read(2**16)):
        raise Refused("That is a private key, so it was not sent. Give the file that ends in .pub.")
    roost = connect()
    output.show(roost.request("POST", "/ssh-keys", options.given(public_key=text, name=name)), _KEYS, as_json)
    try:
        advice = "Connect with `ssh -p {port} WORKSPACE@{host}`. The host key is {fingerprint}."
        click.echo(output.plain(advice.format_map(roost.request("GET", "/ssh"))), err=True)
    except RoostError as gateway_is_off:
        Refused(gateway_is_off.message).show()


@ssh_key.command()
@options.as_json
def ls(as_json: bool) -> None:
    """List the team's SSH keys."""
    output.show(connect().paginate("/ssh-keys"), _KEYS, as_json, "No SSH keys. `roost ssh-key add` adds one.")


@ssh_key.command()
@click.argument("key", shell_complete=names_in("/ssh-keys"))
def rm(key: str) -> None:
    """Remove a key by its name, fingerprint or id, and end its sessions."""
    roost = connect()
    found = [item for item in roost.paginate("/ssh-keys") if key in (item["name"], item["fingerprint"], item["id"])]
    if len(found) != 1:
        raise Refused(f"{len(found)} SSH keys match {key!r}. Give a fingerprint from `roost ssh-key ls`.")
    roost.request("DELETE", route("ssh-keys", found[0]["id"]))
