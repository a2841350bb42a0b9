"""The installation id, which ties a data folder to its database.

Under the wrong database every disk looks like a leftover, and under the wrong folder every workspace looks broken. So
the pair is checked before Django migrates anything, and the id has a table that no migration makes.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import psycopg
from psycopg import sql

from machines import inventory, store
from machines.layout import Layout
from roost.host import cluster, databases, environment
from roost.host.errors import HostError

_TABLE = "roost_installation"
_HOSTS = "workspaces_host"
_OWNERS_OF_FILES = [f"workspaces_{name}" for name in ("workspace", "volume", "snapshot", "spare", "imagebuild")]

Settings = Mapping[str, str]


def id_file(layout: Layout) -> Path:
    """The data folder's copy of the id. It lies among the secrets, so that a backup takes it along."""
    return layout.secrets / "installation_id"


def require_pair(layout: Layout, settings: Settings) -> None:
    """Raise unless the data folder, the database and the host's name belong together. The store must be mounted."""
    with _connected(layout, settings) as pair:
        pair.require_match()
        names = pair.select(_HOSTS, "name", "NOT joined")
        if names and not cluster.has_joined(layout) and (name := settings["ROOST_HOST_NAME"]) not in names:
            raise HostError(
                f"ROOST_HOST_NAME is {name}, but this host's disks are recorded under the name {names[0]}. "
                f"Nothing was changed. Start with ROOST_HOST_NAME={names[0]}."
            )


def require_restored_pair(layout: Layout, settings: Settings) -> None:
    """Raise if a restore that was interrupted is being continued in another Roost's database."""
    with _connected(layout, settings) as pair:
        if pair.database_id != pair.folder_id and pair.select(_HOSTS):
            pair.require_match()


def bind(layout: Layout, settings: Settings) -> None:
    """Give the data folder and the database the same id. The database keeps one that it has."""
    with _connected(layout, settings) as pair:
        shared_id = pair.database_id or pair.folder_id or uuid4()
        if not pair.database_id:
            pair.connection.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE} (id uuid PRIMARY KEY)")
            pair.connection.execute(f"INSERT INTO {_TABLE} VALUES (%s)", [shared_id])
    if pair.folder_id != shared_id:
        environment.write_private(id_file(layout), f"{shared_id}\n")
        store.sync(layout.secrets)


def adopt(layout: Layout, settings: Settings) -> None:
    """Make a pair of a data folder and a database that do not match, on the operator's word."""
    with _connected(layout, settings) as pair:
        if pair.mismatch():
            client = environment.client_file(layout)
            if client.exists():  # its key is the other database's, so the next start has to make one
                client.replace(client.with_name("client.env.old"))
            id_file(layout).unlink(missing_ok=True)  # or two databases would have the same id
    bind(layout, settings)


class _Pair:
    """A data folder and a database, and what shows whether they belong together."""

    def __init__(self, layout: Layout, url: str, connection: psycopg.Connection) -> None:
        self.layout, self.connection = layout, connection
        self.is_private = url == databases.postgres_url(layout)
        self.folder_id = _read_id(id_file(layout))
        self.database_id: UUID | None = next(iter(self.select(_TABLE)), None)

    def select(self, table: str, column: str = "id", where: str = "true", *values: Any) -> list[Any]:
        """Read one column of a table that the database may not have yet."""
        if self.connection.execute("SELECT to_regclass(%s)", [table]).fetchone() == (None,):
            return []
        query = sql.SQL("SELECT {} FROM {} WHERE {}").format(*map(sql.Identifier, (column, table)), sql.SQL(where))
        return [value for (value,) in self.connection.execute(query, values)]

    def require_match(self) -> None:
        if not (cause := self.mismatch()):
            return
        folder, info = self.layout.data_dir, self.connection.info
        database = f"the database in DATABASE_URL ({info.dbname} on {info.host})"
        if cluster.has_joined(self.layout):
            ways_out = ["Give this host the DATABASE_URL that the first host has."]
        else:
            database = "its private database (DATABASE_URL is not set)" if self.is_private else database
            ways_out = [
                "Start with the DATABASE_URL and the --data-dir that this Roost had before.",
                "If one of the two is lost, run `roost restore` into a new folder and an empty database.",
                f"To go on with this pair anyway, run `roost adopt --data-dir {folder}`. It deletes nothing.",
            ]
        problem = f"The data folder {folder} does not belong with {database}: {cause}. Nothing was changed."
        raise HostError("\n  - ".join([problem, *ways_out]))

    def mismatch(self) -> str:
        """Say why the two do not belong together, or nothing."""
        hosts = self.select(_HOSTS)
        if (membership := cluster.Membership.read(self.layout)) and membership.first:
            return "" if UUID(membership.id) in hosts else "the database has never heard of this host"
        if self.folder_id and self.folder_id == self.database_id:
            return ""
        stored = {*inventory.of_disks(self.layout), *inventory.of_volumes(self.layout)}
        stored |= inventory.of_snapshots(self.layout)
        has_run = stored or environment.client_file(self.layout).exists()
        if not hosts:
            return "Roost has run in the folder, and the database is empty" if has_run else ""
        if self.folder_id and self.database_id:
            return f"the folder is of the installation {self.folder_id}, and the database of {self.database_id}"
        if stored:
            return "" if self._knows_any(stored) else "the database knows none of the folder's disks"
        if self._made_the_store(hosts):
            return ""
        return "the database is another Roost's" if has_run else "the database is in use, and the folder is new"

    def _knows_any(self, ids: Collection[UUID]) -> bool:
        return any(self.select(table, "id", "id = ANY(%s)", list(ids)) for table in _OWNERS_OF_FILES)

    def _made_the_store(self, hosts: Collection[UUID]) -> bool:
        """Whether a folder with no disks is this database's. One from before the id has a note of its host."""
        if note := store.read_json(self.layout.store / "image-owner.json"):
            return UUID(note["host"]) in hosts
        return self.is_private and not self.folder_id


@contextmanager
def _connected(layout: Layout, settings: Settings) -> Iterator[_Pair]:
    url = settings["DATABASE_URL"]
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            yield _Pair(layout, url, connection)
    except psycopg.Error as error:
        raise HostError(f"Cannot read or write the installation id in PostgreSQL: {error}") from None


def _read_id(file: Path) -> UUID | None:
    try:
        return UUID(file.read_text(encoding="utf-8-sig").strip())
    except FileNotFoundError:
        return None
    except ValueError:
        raise HostError(f"{file} is damaged. Remove it, and Roost checks the disks against the database.") from None
