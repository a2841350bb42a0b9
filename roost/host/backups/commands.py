"""What the commands do around the copying. Django is set up late, because its secret key comes from the backup."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from rich.filesize import decimal

from machines.errors import MachineError
from machines.layout import Layout
from roost.host import cluster, databases, environment, folders, prepare, up
from roost.host.backups import catalogue, database, locks, upkeep
from roost.host.backups.catalogue import Catalogue
from roost.host.backups.encryption import read_password
from roost.host.backups.places import NoRoom, Place
from roost.host.backups.repository import Repository
from roost.host.console import say
from roost.host.errors import HostError


def backup(layout: Layout, url: str, password_file: Path | None, keep: int | None) -> None:
    if not layout.secrets.exists():
        raise HostError(f"Roost has never run in {layout.data_dir}. Give the --data-dir of `roost up`.")
    if cluster.has_joined(layout):
        raise HostError("This host has joined another. Run `roost backup` on the first host, which covers them all.")
    place = Place(url)  # before Roost's own AWS_ variables replace this command's
    if not (running := up.is_running(layout)):
        own = {"DATABASE_URL": databases.cluster_folder(layout), "ROOST_SECRET_KEY": layout.secrets / "secret_key"}
        if lacking := [name for name, path in own.items() if not (path.exists() or environment.operator(name))]:
            raise HostError(f"Roost is stopped, so set {' and '.join(lacking)} as for `roost up`.")
    reached = contextlib.nullcontext(environment.in_use(layout)) if running else up.databases_only(layout)
    with reached as settings, _django(settings):
        _require_migrated()
        repository, backup_id = _save(layout, place, password_file, scheduled=keep is not None)
    if keep is not None:
        _apply_retention(repository, backup_id, keep)


def _save(layout: Layout, place: Place, password_file: Path | None, *, scheduled: bool) -> tuple[Repository, str]:
    """Make a backup, and record how it went for the admin panel and the metrics."""
    from roost.host.backups import saving
    from workspaces.hosts import backup_runs
    from workspaces.models import BackupRun

    run = BackupRun(taken_at=timezone.now(), place=place.url, problem="It was interrupted.")
    try:
        repository = Repository.for_writing(place, read_password(password_file))
        run.encrypted, run.shares_disk = repository.encrypted, place.shares_disk(layout)
        made = saving.make(repository, say, scheduled=scheduled)
        missed = len(made.catalogue.missed)
        run.problem = f"It could not copy {missed} of the disks, images and snapshots." if missed else ""
    except (HostError, MachineError, OSError) as error:
        run.problem = str(error)
        if isinstance(error, NoRoom):
            with contextlib.suppress(HostError):
                upkeep.remove(repository, [])  # what this attempt has stored
        raise
    finally:
        backup_runs.record(run)
    say(f"Backed up to {place} as {made.id}, which added {decimal(made.writer.added_bytes)}.")
    if not run.encrypted:
        say("It is not encrypted and holds Roost's secret key, so keep it as safe as this host.")
    if run.shares_disk:
        say("Warning: it is on the same disk as the data, and would be lost with it.")
    if run.problem:
        say(f"Warning: the backup is incomplete. {run.problem}")
    return repository, made.id


def _apply_retention(repository: Repository, newest_id: str, keep: int) -> None:
    expired = upkeep.expired(repository.readable() | {newest_id: repository.read(newest_id)}, newest_id, keep)
    try:
        upkeep.remove(repository, expired)
    except locks.Busy:
        say("Another command is using the place, so the next backup will remove the old ones.")
    else:
        for backup_id in expired:
            say(f"Removed the backup {backup_id}")


def restore(layout: Layout, url: str, password_file: Path | None, backup_id: str | None, gone: Sequence[str]) -> None:
    repository = _open(url, password := read_password(password_file))
    with _reading(repository):
        listed = repository.read(_choose(repository, backup_id))
        if password and (listed.format == 1 or not repository.encrypted):
            say("Warning: this backup is not encrypted, so the password does not vouch for it.")
        _restore(layout, repository, listed, gone)
    for key in listed.missed:
        say(f"Warning: {key} {'is from an earlier backup' if key in listed.objects else 'is not in the backup'}.")
    say(f"Restored the backup of {listed.taken_at:%Y-%m-%d %H:%M} UTC. Run: roost up --data-dir {layout.data_dir}")


def _restore(layout: Layout, repository: Repository, listed: Catalogue, gone: Sequence[str]) -> None:
    marker, stamp = folders.restore_marker(layout), listed.taken_at.isoformat()
    resuming = marker.exists() and marker.read_text() == stamp
    if not resuming:
        _require_empty(layout)
        layout.data_dir.mkdir(parents=True, exist_ok=True)
        environment.write_private(marker, stamp)
    with tempfile.TemporaryDirectory(dir=layout.data_dir, prefix=".restore-") as scratch:
        keys, dump = Path(scratch, "keys"), Path(scratch, "database")
        repository.load(listed, catalogue.KEYS, keys)
        _install_keys(layout, keys)
        with up.databases_only(layout, restoring=True) as settings:
            if database.is_empty(settings["DATABASE_URL"]):
                say("Restoring the database")
                repository.load(listed, catalogue.DATABASE, dump)
                database.restore(settings["DATABASE_URL"], dump)
            with _django(settings):
                from roost.host.backups import joined_hosts, restoring

                prepare.refuse_newer_database()
                call_command("migrate", interactive=False, verbosity=0)
                joined_hosts.take_over(listed, gone)
                for name in joined_hosts.remaining():
                    advice = f" If it is gone for good, restore into a new folder with --take-over {name}."
                    say(f"The host {name} keeps its own workspaces and volumes.{advice if listed.format > 1 else ''}")
                restoring.load_disks(repository, listed, say)
                restoring.settle_rows(listed)
    marker.unlink()


def show(url: str, password_file: Path | None) -> None:
    repository = _open(url, read_password(password_file))
    readable = repository.readable()
    say(f"{'ID':26}{'TAKEN (UTC)':21}{'KIND':11}{'DISKS':7}NOTE")
    for backup_id in repository.ids():
        if (listed := readable.get(backup_id)) is None:
            say(f"{backup_id:65}cannot be read")
            continue
        kind = "scheduled" if listed.scheduled else "manual"
        disks = sum(key.startswith(("workspaces/", "volumes/")) for key in listed.objects)
        note = f"could not copy {len(listed.missed)}" if listed.missed else ""
        say(f"{backup_id:26}{listed.taken_at:%Y-%m-%d %H:%M:%S}  {kind:11}{disks:<7}{note}".rstrip())


def verify(url: str, password_file: Path | None, backup_id: str | None, *, repair: bool) -> None:
    repository = _open(url, read_password(password_file))
    verifier, damaged = upkeep.Verifier(repository), 0
    with _reading(repository):
        for each in [_choose(repository, backup_id)] if backup_id else repository.ids():
            problems = verifier.problems(each)
            damaged += bool(problems)
            say("\n  ".join([f"{each}: {'damaged' if problems else 'ok'}", *problems]))
    advice = ""
    if verifier.damaged and repair:
        upkeep.drop_damaged(repository, verifier.damaged)
        advice = " The damaged chunks are gone. The next backup stores again those that the disks still have."
    elif verifier.damaged:
        advice = " New backups may rely on the same chunks: run this with --repair, and then make one."
    if damaged:
        raise HostError(f"Backups that are damaged: {damaged}.{advice}")


def remove(url: str, password_file: Path | None, backup_id: str) -> None:
    repository = _open(url, read_password(password_file))
    upkeep.remove(repository, [_choose(repository, backup_id)])
    say(f"Removed the backup {backup_id}")


def _open(url: str, password: str) -> Repository:
    repository = Repository(Place(url), password)
    if not repository.ids():
        raise HostError(f"There is no finished backup in {repository.place}.")
    return repository


def _choose(repository: Repository, backup_id: str | None) -> str:
    """Return the id that was asked for, or else the newest."""
    ids, advice = repository.ids(), "`roost backups list` shows them."
    if backup_id is None:
        if len({listed.installation for listed in repository.readable().values()} - {""}) > 1:
            raise HostError(f"{repository.place} has backups of several installations. Choose with --backup. {advice}")
        return ids[-1]
    if backup_id not in ids:
        raise HostError(f"There is no backup {backup_id} in {repository.place}. {advice}")
    return backup_id


@contextlib.contextmanager
def _reading(repository: Repository) -> Iterator[None]:
    """Hold off the removal of backups, unless the place is read-only from here."""
    with contextlib.ExitStack() as held:
        if repository.shares_chunks:
            with contextlib.suppress(HostError):
                held.enter_context(locks.shared(repository.place))
        yield


def _require_migrated() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise HostError("The database is of an earlier Roost. Back it up with that one, or first start this one on it.")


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
