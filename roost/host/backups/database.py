"""PostgreSQL's own dump and restore."""

import os
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from machines import shell
from roost.host.databases import POSTGRES_VERSIONS
from roost.host.errors import HostError

_TIMEOUT_S = 6 * 3600


def dump(url: str, target: Path) -> None:
    """Write a folder with a file for each table, so that a change to one table shifts no other's chunks."""
    _run("pg_dump", url, "--format=directory", "--compress=0", "--no-sync", f"--file={target}")


def restore(url: str, source: Path) -> None:
    """Load a dump, whole or not at all. Everything comes to belong to the role in `url`."""
    _run("pg_restore", url, "--single-transaction", "--no-owner", "--no-privileges", source)


def is_empty(url: str) -> bool:
    with _connect(url) as connection:
        return not connection.execute("SELECT FROM pg_tables WHERE schemaname = current_schema()").rowcount


def _connect(url: str) -> psycopg.Connection:
    try:
        return psycopg.connect(url, connect_timeout=10)
    except psycopg.Error as error:
        raise HostError(f"Cannot reach PostgreSQL: {error}") from None


def _run(name: str, url: str, *arguments: str | Path) -> None:
    """Run one of PostgreSQL's programs, of the server's own version if that is installed.

    A newer pg_dump writes settings that the server would refuse.
    """
    with _connect(url) as connection:
        matching = POSTGRES_VERSIONS / str(connection.info.server_version // 10000) / "bin" / name
    options = conninfo_to_dict(url)
    password = options.pop("password", None)  # kept out of the process list
    env = {**os.environ, **({"PGPASSWORD": str(password)} if password else {})}
    program = matching if matching.exists() else name
    shell.run(program, f"--dbname={make_conninfo('', **options)}", *arguments, env=env, timeout_s=_TIMEOUT_S)
