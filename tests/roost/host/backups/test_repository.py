"""The backups in a place, with files that stand for disks: sharing, encryption, verifying and removal."""

import errno
import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from machines import archive
from machines.archive import chunks
from machines.layout import Layout
from roost import cli
from roost.host import environment
from roost.host.backups import locks, places, upkeep
from roost.host.backups.catalogue import Catalogue
from roost.host.backups.encryption import read_password
from roost.host.backups.places import NoRoom, Place
from roost.host.backups.repository import Repository, Writer
from roost.host.errors import HostError
from roost.host.programs import CODE
from tests.machines.archive.conftest import s3  # noqa: F401
from tests.support import eventually

MIB = 2**20
KEY = "volumes/a"
START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def anywhere(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return Place(str(tmp_path / "place"))
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    return Place(f"s3://roost/{tmp_path.name}")


@pytest.fixture
def repository(tmp_path):
    return Repository.for_writing(Place(str(tmp_path / "place")), "")


@pytest.fixture
def disk(tmp_path):
    """A disk of 4 TiB that holds 3 MiB."""
    with (path := tmp_path / "disk").open("wb") as file:
        file.write(random.Random(0).randbytes(3 * MIB))
        file.truncate(4 * 2**40)
    return path


def rewrite(disk, seed):
    with disk.open("r+b") as file:
        file.write(random.Random(seed).randbytes(4096))


def head(path):
    with path.open("rb") as file:
        return file.read(4 * MIB)


def store(repository, disk, day, **facts):
    """Store a disk's chunks, and return the catalogue that would finish the backup."""
    facts = {"installation": "ours", "host": "local", "taken_at": START + timedelta(days=day)} | facts
    writer = Writer(repository, Catalogue(**facts))
    assert writer.add(KEY, chunks.split(disk, MIB, writer.keep))
    return writer.catalogue


def back_up(repository, disk, day=0, **facts):
    return repository.add(store(repository, disk, day, **facts))


def restored(repository, backup_id, tmp_path):
    repository.load(repository.read(backup_id), KEY, target := tmp_path / f"back-{backup_id}")
    return target


def roost(*arguments, **env):
    return CliRunner(env=env).invoke(cli.main, ["backups", *map(str, arguments)])


@pytest.mark.parametrize("password", ["", "correct horse"])
def test_backups_share_what_has_not_changed_and_each_comes_back_sparse(anywhere, disk, tmp_path, password):
    repository = Repository.for_writing(anywhere, password)
    first, old = back_up(repository, disk), head(disk)
    stored = repository.chunk_keys()
    back_up(repository, disk, 1)
    assert repository.chunk_keys() == stored
    rewrite(disk, 1)
    last = back_up(repository, disk, 2)
    assert len(repository.chunk_keys() - stored) == 2  # the chunk, and the manifest

    repository = Repository(anywhere, password)
    assert head(restored(repository, first, tmp_path)) == old
    upkeep.remove(repository, repository.ids()[:2])
    assert repository.ids() == [last] and len(repository.chunk_keys()) == len(stored)
    back = restored(repository, last, tmp_path)
    assert head(back) == head(disk) != old
    assert back.stat().st_size == disk.stat().st_size and back.stat().st_blocks * 512 < 4 * MIB


def test_an_encrypted_place_shows_no_content_and_needs_its_password(tmp_path, disk):
    place = tmp_path / "place"
    back_up(Repository.for_writing(Place(str(place)), "café"), disk)
    seen = b"".join(bytes(file) + file.read_bytes() for file in place.rglob("*") if file.is_file())
    for secret in (head(disk)[:32], hashlib.sha256(head(disk)[:MIB]).hexdigest().encode(), KEY.encode()):
        assert secret not in seen
    assert "need their password" in roost("list", place).output
    assert "password is wrong" in roost("list", place, ROOST_BACKUP_PASSWORD="cafe").output
    assert roost("verify", place, ROOST_BACKUP_PASSWORD="cafe\u0301").exit_code == 0
    with pytest.raises(HostError, match="need their password"):
        Repository.for_writing(Place(str(place)), "")
    (place / "roost/repository.json").unlink()
    with pytest.raises(HostError, match=r"repository\.json is missing"):
        Repository.for_writing(Place(str(place)), "café")


def test_a_password_is_never_ignored_by_a_backup(repository):
    with pytest.raises(HostError, match="begun with no password"):
        Repository.for_writing(repository.place, "correct horse")


def test_the_password_is_kept_from_the_web_server_and_other_hosts(monkeypatch):
    monkeypatch.setenv("ROOST_BACKUP_PASSWORD", "correct horse")
    assert "correct horse" not in environment.inherited("ROOST_").values()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n\r\n"])
def test_a_password_file_is_read_as_editors_save_it(tmp_path, encoding, end):
    (file := tmp_path / "password").write_bytes(f"pass wörd{end}".encode(encoding))
    assert read_password(file) == "pass wörd"


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"\r\n", "empty"), (b"\xff", "UTF-8"), (b"x" * 5000, "larger")]
)
def test_a_bad_password_file_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "password").write_bytes(content)
    with pytest.raises(HostError, match=cause):
        read_password(tmp_path / "password")


@pytest.mark.parametrize("damage", ["missing", "garbled", "swapped"])
def test_verify_finds_damage_and_the_next_backup_mends_it(repository, disk, tmp_path, damage):
    backup_id, place = back_up(repository, disk), repository.place
    first, second = (repository.chunk_key(chunks.digest_of(head(disk)[at : at + MIB])) for at in (0, MIB))
    assert roost("verify", place).output == f"{backup_id}: ok\n"
    place.delete(first) if damage == "missing" else place.put(first, place.get(second) if damage == "swapped" else b"x")
    result = roost("verify", "--repair", place, backup_id)
    assert result.exit_code == 1 and f"{KEY}: 1 of 3 chunks" in result.output
    with pytest.raises(HostError, match="fails its checksum"):
        restored(repository, backup_id, tmp_path)
    assert not list(tmp_path.glob("*back-*"))
    back_up(repository, disk, 1)
    assert roost("verify", place).exit_code == 0


def test_no_chunk_goes_while_a_catalogue_cannot_be_read(repository, disk):
    damaged, place = back_up(repository, disk), repository.place
    rewrite(disk, 1)
    whole, stored = back_up(repository, disk, 1), repository.chunk_keys()
    place.put(f"backups/{damaged}", place.get(f"backups/{damaged}")[:-1])
    with pytest.raises(HostError, match=f"unknown what the backup {damaged} needs"):
        upkeep.remove(repository, [])
    assert repository.chunk_keys() == stored
    assert "cannot be read" in roost("list", place).output and roost("verify", place).exit_code == 1
    assert "no backup ../x" in roost("remove", place, "../x").output
    assert roost("remove", place, damaged).exit_code == 0
    assert roost("verify", place).output == f"{whole}: ok\n"


def test_a_retention_sees_only_its_own_and_spares_the_last_complete_one(repository, disk):
    back_up(repository, disk, 0)
    back_up(repository, disk, 1, scheduled=True, installation="theirs")
    old, _complete = (back_up(repository, disk, day, scheduled=True) for day in (2, 3))
    partial = [back_up(repository, disk, day, scheduled=True, missed=["volumes/b"]) for day in (4, 5, 6)]
    assert upkeep.expired(repository.readable(), partial[2], 2) == [old, partial[0]]
    assert upkeep.expired(repository.readable(), partial[2], 9) == []
    after_the_clock_went_back = back_up(repository, disk, -9, scheduled=True)
    assert after_the_clock_went_back not in upkeep.expired(repository.readable(), after_the_clock_went_back, 1)


def test_a_backup_of_format_1_is_read_and_never_removed(repository, disk, tmp_path):
    place = repository.place
    archive.save(place, KEY, disk)
    parcels = {KEY: hashlib.sha256(place.get(f"{KEY}/manifest.json")).hexdigest()}
    listed = {"format": 1, "host": "local", "taken_at": START.isoformat(), "parcels": parcels, "deleted": []}
    place.put("roost/backup.json", json.dumps(listed).encode())
    upkeep.remove(repository, [back_up(repository, disk, 1)])
    assert roost("remove", place, "format-1").exit_code == 1
    assert roost("verify", place).output == "format-1: ok\n"
    assert head(restored(repository, "format-1", tmp_path)) == head(disk)


def test_nothing_is_removed_under_a_running_backup(anywhere, disk, tmp_path):
    repository = Repository.for_writing(anywhere, "")
    old = back_up(repository, disk)
    with locks.shared(anywhere):
        unfinished = store(repository, disk, 1)  # it relies on the chunks of the old one
        with pytest.raises(locks.Busy):
            upkeep.remove(repository, [old])
        new = repository.add(unfinished)
    upkeep.remove(repository, [old])
    assert head(restored(repository, new, tmp_path)) == head(disk)


def test_a_backup_waits_for_a_removal(repository):
    def begin():
        with locks.shared(repository.place):
            begun.set()

    begun = threading.Event()
    with locks.exclusive(repository.place) as lock:
        threading.Thread(target=begin).start()
        eventually(lock.others)
        assert not begun.wait(0.3)
    assert begun.wait(30)


KILLED_REMOVAL = """
import os, sys
from roost.host.backups import upkeep
from roost.host.backups.places import Place
from roost.host.backups.repository import Repository

class Dying(Place):
    def delete(self, key):
        super().delete(key)
        if key.startswith("chunks/"):
            os.kill(os.getpid(), 9)

upkeep.remove(Repository(Dying(sys.argv[1]), ""), sys.argv[2:])
"""


def test_a_killed_removal_and_an_unfinished_backup_leave_only_chunks_that_go_next_time(repository, disk):
    old = back_up(repository, disk)
    rewrite(disk, 1)
    kept = back_up(repository, disk, 1)
    rewrite(disk, 2)
    store(repository, disk, 2)
    killed = subprocess.run([sys.executable, "-c", KILLED_REMOVAL, repository.place.url, old], cwd=CODE)
    assert killed.returncode == -signal.SIGKILL and len(repository.chunk_keys()) == 7
    assert roost("verify", repository.place).output == f"{kept}: ok\n"
    upkeep.remove(repository, [])
    assert len(repository.chunk_keys()) == 4 and repository.place.names("roost") == ["repository.json"]


def test_the_lock_of_another_machine_holds_until_it_is_stale(repository, monkeypatch):
    holder = {"exclusive": False, "machine": "other", "pid": 2**30, "renewed_at": time.time()}
    repository.place.put("roost/lock-1", json.dumps(holder).encode())
    with pytest.raises(locks.Busy):
        upkeep.remove(repository, [])
    with locks.shared(repository.place) as own:
        monkeypatch.setattr(time, "time", lambda: holder["renewed_at"] + locks.STALE_AFTER_S + 60)
        upkeep.remove(repository, [])
        with pytest.raises(HostError, match="could not be renewed"):
            own.require_held()


def test_a_backup_leaves_room_on_the_datas_disk_and_no_other(tmp_path, monkeypatch):
    layout, beside, apart = Layout(tmp_path), Place(str(tmp_path / "place")), Place(f"/dev/shm/roost-{os.getpid()}")
    assert beside.shares_disk(layout) and not apart.shares_disk(layout)
    monkeypatch.setattr(places, "HEADROOM_BYTES", shutil.disk_usage(tmp_path).total)
    apart.require_room(layout)
    with pytest.raises(NoRoom):
        beside.require_room(layout)


def test_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(repository, disk, tmp_path, monkeypatch):
    def failing(path):
        if str(path).endswith("/backups"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return scandir(path)

    backup_id, scandir = back_up(repository, disk), os.scandir
    with monkeypatch.context() as patched, pytest.raises(HostError, match="Permission denied"):
        patched.setattr(os, "scandir", failing)
        upkeep.remove(repository, [])
    assert head(restored(repository, backup_id, tmp_path)) == head(disk)
