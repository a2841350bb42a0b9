"""Making, listing, putting away and deleting workspaces."""

from collections.abc import Sequence
from operator import itemgetter
from typing import IO, Any

import click

from roost_client.cli import options, output
from roost_client.cli.connection import connect, names_in
from roost_client.cli.options import given

COLUMNS: output.Columns = {
    "name": itemgetter("name"),
    "state": itemgetter("state"),
    "isolation": itemgetter("isolation"),
    "image": itemgetter("image"),
    "size": lambda item: "{cpu} vCPU, {memory_mib} MiB, {disk_gib} GiB".format_map(item),
    "age": output.age,
    "labels": output.labels,
}


@click.command()
@options.selectors
@click.option("--state", multiple=True, help="Only those in this state.")
@click.option("--quiet", "-q", is_flag=True, help="Print only their ids.")
@options.as_json
def ls(label: Sequence[str], state: Sequence[str], quiet: bool, as_json: bool) -> None:
    """List the team's workspaces."""
    items = connect().workspaces.list(labels=label, state=state)
    if quiet:
        click.echo("".join(f"{item.id}\n" for item in items), nl=False)
    else:
        output.show(items, COLUMNS, as_json, "No workspaces. `roost create` makes one.")


@click.command()
@click.argument("name", required=False)
@click.option("--image", shell_complete=names_in("/images"), help="By default base.")
@click.option("--snapshot", shell_complete=names_in("/snapshots"), help="Start from this snapshot.")
@options.runtime
@click.option("--cpu", type=int, help="vCPUs.")
@click.option("--memory-mib", type=int)
@click.option("--disk-gib", type=int)
@click.option("--idle-timeout-s", type=int, help="Suspend when idle for this long; 0 is never.")
@click.option(
    "--volume", "volumes", multiple=True, metavar="NAME[:/PATH]", help="Attach a volume, by default at /data."
)
@click.option("--network", type=click.Choice(["none", "allowlist", "public"], case_sensitive=False))
@click.option("--allow", multiple=True, metavar="DOMAIN|CIDR", help="Let it reach this. Implies an allowlist.")
@click.option("--git-url", help="Clone this repository.")
@click.option("--branch", help="Of that repository.")
@click.option("--git-secret", help="The team's secret that holds its token.")
@click.option("--dotfiles-url", help="Clone and install these dotfiles.")
@click.option("--script", type=options.TEXT_FILE, help="Run this set-up script.")
@click.option("--env-file", type=options.TEXT_FILE, help="Take variables from this .env file.")
@options.env
@options.labels
@options.as_json
def create(
    volumes: Sequence[str],
    network: str | None,
    allow: Sequence[str],
    script: IO[str] | None,
    env_file: IO[str] | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Create a workspace, and wait until it runs. Its set-up goes on in the background."""
    from dotenv import dotenv_values

    if env_file:
        fields["env"] = given(**dotenv_values(stream=env_file, interpolate=False)) | fields["env"]
    sources = {name: fields.pop(name) for name in ("git_url", "branch", "git_secret", "dotfiles_url")}
    mounts = [each.partition(":/") for each in volumes]
    body = given(
        **fields,
        setup=given(**sources, script=script and script.read()),
        volumes=[given(volume=name, path=f"/{path}" if colon else None) for name, colon, path in mounts],
        network=given(mode=network or ("allowlist" if allow else None), allow=allow),
    )
    with output.working("Creating"):
        workspace = connect().workspaces.create(**body)
    output.show(workspace, COLUMNS, as_json)


def _lifecycle(action: str, summary: str) -> click.Command:
    @click.command(action, help=summary)
    @options.workspace
    @options.as_json
    def command(workspace: str, as_json: bool) -> None:
        with output.working(f"Waiting for {workspace} to {action}"):
            settled = getattr(connect().workspaces.ref(workspace), action)()
        if settled.memory_lost and action in ("resume", "start"):
            click.echo(f"roost: {output.plain(settled.memory_lost)}", err=True)
        output.show(settled, COLUMNS, as_json)

    return command


LIFECYCLE = [
    _lifecycle("suspend", "Put a workspace to sleep, with its processes."),
    _lifecycle("resume", "Wake a suspended workspace."),
    _lifecycle("stop", "End a workspace's processes, and keep its disks."),
    _lifecycle("start", "Boot a stopped workspace."),
]


@click.command()
@options.workspace
@click.argument("name", required=False)
@click.option("--count", "-n", type=int, help="How many children.")
@options.env
@options.labels
@options.as_json
def fork(workspace: str, as_json: bool, **fields: Any) -> None:
    """Make running copies of a workspace."""
    with output.working(f"Forking {workspace}"):
        children = connect().workspaces.ref(workspace).fork(**given(**fields))
    output.show(children, COLUMNS, as_json)


@click.command()
@click.argument("workspaces", nargs=-1, shell_complete=names_in("/workspaces"))
@options.selectors
@options.yes
@options.as_json
def rm(workspaces: Sequence[str], label: Sequence[str], yes: bool, as_json: bool) -> None:
    """Delete workspaces for good. Their volumes are kept."""
    if bool(workspaces) == bool(label):
        raise click.UsageError("Give either names or --label.")
    team = connect().workspaces
    items = list(map(team.get, workspaces) if workspaces else team.list(labels=label))
    options.delete(items, "with all files outside volumes", yes, as_json, "No workspace has that label.")
