"""A sparse disk of 10 GiB that holds 100 MiB, backed up and restored by Roost and by restic, both encrypted.

.venv/bin/python -m benchmarks.backups

It needs `restic` on the PATH, and 11 GiB under /var/tmp.
"""

import os
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from machines.archive import chunks
from roost.host.backups.catalogue import Catalogue
from roost.host.backups.places import Place
from roost.host.backups.repository import Repository, Writer

MIB, KEY, PASSWORD = 2**20, "volumes/disk", "benchmark"


def make_disk(folder: Path) -> Path:
    (files := folder / "files").mkdir()
    (files / "random").write_bytes(os.urandom(100 * MIB))
    with (disk := folder / "disk.img").open("wb") as file:
        file.truncate(10 * 1024 * MIB)
    subprocess.run(["mkfs.ext4", "-q", "-d", files, disk], check=True)
    return disk


def with_roost(disk: Path) -> tuple[float, float, Path]:
    place, listed = Place(str(disk.with_name("roost"))), Catalogue(host="local", taken_at=datetime.now(UTC))
    Repository.for_writing(place, PASSWORD)
    started = time.monotonic()
    writer = Writer(Repository(place, PASSWORD), listed)
    writer.add(KEY, chunks.split(disk, MIB, writer.keep))
    saved = time.monotonic()
    Repository(place, PASSWORD).load(listed, KEY, back := disk.with_name("back.img"))
    return saved - started, time.monotonic() - saved, back


def with_restic(disk: Path) -> tuple[float, float, Path]:
    def restic(*arguments: str) -> float:
        started = time.monotonic()
        command = ["restic", "--repo=restic", "--no-cache", *arguments]
        env = os.environ | {"RESTIC_PASSWORD": PASSWORD}
        subprocess.run(command, cwd=disk.parent, env=env, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - started

    restic("init")
    return restic("backup", disk.name), restic("restore", "latest", "--target=out"), disk.parent / "out" / disk.name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        source = make_disk(Path(scratch))
        for name, measure in (("Roost", with_roost), ("restic", with_restic)):
            backup_s, restore_s, restored = measure(source)
            taken_mib = restored.stat().st_blocks * 512 / MIB
            print(f"{name}: backup {backup_s:.1f} s, restore {restore_s:.1f} s, restored disk {taken_mib:,.0f} MiB")
