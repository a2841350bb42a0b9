"""Brings the database up to date for `roost up`: `python -m roost.host.prepare RESULT_FILE [--new-key]`.

The steps share one process, because loading Django takes longer than all of them.
"""

import io
import sys
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


def refuse_newer_database() -> None:
    loader = MigrationExecutor(connection).loader
    applied = sorted(key for key in loader.applied_migrations if key[0] in loader.migrated_apps)
    if unknown := [".".join(key) for key in applied if key not in loader.disk_migrations]:
        sys.exit(f"A newer Roost has migrated this database ({', '.join(unknown)}). Upgrade Roost to use it.")


def main(result: str, *bootstrap_options: str) -> None:
    django.setup()
    refuse_newer_database()
    call_command("migrate", interactive=False, skip_checks=False)
    call_command("register_host")
    call_command("bootstrap", *bootstrap_options, stdout=(printed := io.StringIO()))
    Path(result).write_text(printed.getvalue())


if __name__ == "__main__":
    main(*sys.argv[1:])
