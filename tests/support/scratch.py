"""Data folders and environments for tests."""

import os
import secrets
import shutil
from pathlib import Path

from machines import cgroups
from machines.layout import Layout
from roost.host.programs import tail

BUILD_SETTINGS = ("ROOST_CACHE_DIR", "ROOST_DEBIAN_MIRROR")


def new_layout():
    """Under /var/tmp, because /tmp may be held in memory."""
    return Layout(Path("/var/tmp").resolve() / f"roost-test-{secrets.token_hex(4)}")


def clean_environment():
    """Without the developer's own settings, so that no test reaches their Roost or their database."""
    settings = ("ROOST_", "DATABASE_URL", "REDIS_URL", "DJANGO_", "SUDO_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return environment | {name: os.environ[name] for name in BUILD_SETTINGS if name in os.environ}


def log_tails(layout):
    return "\n\n".join(tail(log) for log in sorted(layout.logs.glob("*.log")) if log.stat().st_size)


def mounts_under(folder):
    targets = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
    return [target for target in targets if Path(target).is_relative_to(folder)]


def remove(layout):
    cgroups.remove_parent(layout)
    for folder in (layout.data_dir, layout.sockets):
        assert not mounts_under(folder), f"left mounted: {mounts_under(folder)}"
        if folder.exists():
            shutil.rmtree(folder)
