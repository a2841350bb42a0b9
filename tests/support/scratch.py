"""Data folders for tests."""

import secrets
import shutil
from pathlib import Path

from machines.layout import Layout


def new_layout():
    """Under /var/tmp, because /tmp may be held in memory."""
    return Layout(Path("/var/tmp").resolve() / f"roost-test-{secrets.token_hex(4)}")


def mounts_under(folder):
    targets = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
    return [target for target in targets if Path(target).is_relative_to(folder)]


def remove(layout):
    for folder in (layout.data_dir, layout.sockets):
        assert not mounts_under(folder), f"left mounted: {mounts_under(folder)}"
        if folder.exists():
            shutil.rmtree(folder)
