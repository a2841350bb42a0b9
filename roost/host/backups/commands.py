"""What the two commands do around the copying. Django is set up late, because its secret key comes from the backup."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection

from machines.layout import Layout
from roost.host import cluster, databases, environment, folders, prepare, up
from roost.host.backups import catalogue, database
from roost.host.console import say
from roost.host.errors import HostError


def backup(layout: Layout, place: str) -> None:
    if not layout.secrets.exists():
        raise HostError(f"Roost has never run in {layout.data_dir}. Give the --data-dir of `roost up`.")
    if cluster.has_joined(layout):
        raise HostError("This host has joined another. Run `roost backup` on the first host, which has the database.")
    bucket = catalogue.open_bucket(place)
    if catalogue.exists(bucket):
        raise HostError(f"{place} already holds a backup. Give each one a place of its own.")
    if not (running := up.is_running(layout)):
        own = {"DATABASE_URL": databases.cluster_folder(layout), "ROOST_SECRET_KEY": layout.secrets / "secret_key"}
        if lacking := [name for name, path in own.items() if not (path.exists() or environment.operator(name))]:
            raise HostError(f"Roost is stopped, so set {' and '.join(lacking)} as for `roost up`.")
    reached = contextlib.nullcontext(environment.in_use(layout)) if running else up.databases_only(layout)
    with reached as settings, _django(settings):
        from roost.host.backups.saving import Backup

        made = Backup(bucket, say)
        made.make()
    say(f"Backed up to {place}. It holds Roost's secret key, so keep it as safe as this host.")
    if made.elsewhere:
        say(f"Warning: the disks of {made.elsewhere} workspaces and volumes are on other hosts, and are not in it.")


def restore(layout: Layout, place: str) -> None:
    bucket = catalogue.open_bucket(place)
    listed = catalogue.read(bucket)
    marker, stamp = folders.restore_marker(layout), listed.taken_at.isoformat()
    resuming = marker.exists() and marker.read_text() == stamp
    if not resuming:
        _require_empty(layout)
        layout.data_dir.mkdir(parents=True, exist_ok=True)
        environment.write_private(marker, stamp)
    with tempfile.TemporaryDirectory(dir=layout.data_dir, prefix=".restore-") as scratch:
        keys, dump = Path(scratch, "keys"), Path(scratch, "database")
        listed.load(bucket, catalogue.KEYS, keys)
        _install_keys(layout, keys)
        with up.databases_only(layout, restoring=True) as settings:
            if database.is_empty(settings["DATABASE_URL"]):
                say("Restoring the database")
                listed.load(bucket, catalogue.DATABASE, dump)
                database.restore(settings["DATABASE_URL"], dump)
            with _django(settings):
                from roost.host.backups import restoring

                prepare.refuse_newer_database()
                call_command("migrate", interactive=False, verbosity=0)
                restoring.load_disks(bucket, listed, say)
                restoring.settle_rows(listed)
    marker.unlink()
    say(f"Restored the backup of {listed.taken_at:%Y-%m-%d %H:%M} UTC. Run: roost up --data-dir {layout.data_dir}")


def _require_empty(layout: Layout) -> None:
    if any(entry.name != "lost+found" for entry in layout.data_dir.glob("*")):
        raise HostError(f"{layout.data_dir} is not empty. Restore into a new folder, with --data-dir.")
    if (url := environment.operator("DATABASE_URL")) and not database.is_empty(url):
        raise HostError("The database in DATABASE_URL is not empty. Restore into a new one.")


def _install_keys(layout: Layout, keys: Path) -> None:
    if environment.operator("ROOST_SECRET_KEY") not in ("", (keys / "secret_key").read_text()):
        say("Warning: ROOST_SECRET_KEY is not the backup's. Teams' secrets open only with the key that sealed them.")
    layout.secrets.mkdir(mode=0o700, exist_ok=True)
    client = environment.client_file(layout)
    for file in keys.iterdir():
        file.replace(client if file.name == client.name else layout.secrets / file.name)


@contextlib.contextmanager
def _django(settings: dict[str, str]) -> Iterator[None]:
    os.environ.update(settings)
    django.setup()
    try:
        yield
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
