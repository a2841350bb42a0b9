"""Both ends of a joined host's part in a backup, in one process, with a real store and archive folder."""

import os
import threading

import pytest
from django.db import connection
from django.utils import timezone

from accounts.models import Team
from machines import archive, store
from machines.archive import chunks
from machines.errors import MachineError
from machines.runtimes.base import Status
from roost.host import folders
from tests.support import scratch
from workspaces.models import Host, Volume, Workspace
from workspaces.worker import backup_copies, backup_transfers
from workspaces.worker.backup_copies import CHUNK_BYTES


@pytest.fixture
def volume(transactional_db, settings):
    layout = settings.LAYOUT = scratch.new_layout()
    folders.prepare(layout)
    store.ensure(layout)
    host = Host.objects.create(name=settings.ROOST_HOST_NAME, cpu=1, memory_mib=1)
    yield Volume.objects.create(name="v", team=Team.objects.create(name="t"), host=host, size_gib=1, actual_gib=1)
    store.release(layout)
    scratch.remove(layout)


@pytest.fixture
def bucket(volume, tmp_path, monkeypatch):
    """The archive store. The first wake-up is lost, and each later one gets a thread."""

    def serve(*arguments):
        backup_transfers.serve(*arguments)
        connection.close()

    def wake(task, *arguments, host):
        threads.append(threading.Thread(target=serve if threads else None, args=arguments))
        threads[-1].start()

    bucket, threads = archive.Folder(tmp_path), []
    monkeypatch.setattr(backup_transfers, "bucket", lambda: bucket)
    monkeypatch.setattr(backup_transfers, "wake", wake)
    monkeypatch.setattr(backup_transfers, "_ASK_EVERY_S", 0.1)
    yield bucket
    for thread in threads:
        thread.join()


def test_only_the_unknown_chunks_travel_and_few_wait_at_a_time(volume, bucket, settings, tmp_path):
    def keep(digest, data):
        waiting.append(len(bucket.names(f"backups/{volume.host.id}")))
        received[digest] = data

    pieces = [os.urandom(16).ljust(CHUNK_BYTES) for _ in range(150)]
    settings.LAYOUT.volume(str(volume.id)).write_bytes(b"".join(pieces))
    digests, received, waiting = list(map(chunks.digest_of, pieces)), {}, []
    copied = backup_transfers.fetch(volume.host, volume.archive_key, set(digests[:10]), keep)
    assert chunks.digests(copied.manifests[volume.archive_key]) == set(digests)
    assert received == dict(zip(digests[10:], pieces[10:], strict=True))
    assert max(waiting) <= 2 * backup_transfers.MAX_WAITING_CHUNKS
    assert not list(tmp_path.glob("backups/*"))


def test_a_failure_on_the_host_reaches_the_backup(volume, bucket):
    with pytest.raises(MachineError, match="missing from the store"):
        backup_transfers.fetch(volume.host, volume.archive_key, set(), print)
    Host.objects.update(revoked_at=timezone.now())
    with pytest.raises(MachineError, match="out of reach"):
        backup_transfers.fetch(volume.host, volume.archive_key, set(), print)


def test_a_guests_disk_is_copied_with_a_warning_while_the_relay_is_down(volume, settings, monkeypatch):
    size = {"cpu": 1, "memory_mib": 128, "disk_gib": 1, "runtime": "gvisor", "slot": 1}
    workspace = Workspace.objects.create(name="w", team=volume.team, host=volume.host, state="running", **size)
    (folder := settings.LAYOUT.machine(str(workspace.id))).mkdir()
    (folder / "root.img").write_bytes(b"work")
    monkeypatch.setattr(backup_copies, "status_of", lambda _: Status.RUNNING)
    copied = backup_copies.copy(workspace.archive_key, lambda digest, data: None)
    assert chunks.digests(copied.manifests[workspace.archive_key]) == {chunks.digest_of(b"work")}
    assert "The relay does not answer" in copied.warnings[0]
