"""Which undo snapshots are kept. The worker's own steps run on small files, with a plain copy for a reflink."""

import shutil
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from billing import quota
from billing.models import Interval
from common.errors import Conflict
from machines import disks, store
from machines.layout import Layout
from tests.billing.conftest import installed, owner  # noqa: F401
from workspaces import tasks
from workspaces.models import Host, Snapshot, Volume
from workspaces.snapshots import restoring, taking, undo
from workspaces.snapshots.schemas import SnapshotIn, VolumeRestoreIn
from workspaces.volumes import volumes
from workspaces.worker import snapshot_steps, volume_steps

# ruff: noqa: F811


class Disk:
    """A volume whose file holds one word, with a snapshot `old`."""

    def __init__(self, caller, layout):
        self.caller, self.layout = caller, layout
        self.row = Volume(team=caller.team, host=Host.objects.get(), size_gib=1, actual_gib=1, state="ready")
        self.row.name, self.file = self.row.id.hex, layout.volume(str(self.row.id))
        self.row.save()
        self.file.write_text("old")
        snapshot_steps.advance(taking.take_of_volume(caller, self.row, SnapshotIn(name="old")).id)

    def restore(self, word=None, snapshot="old", key=""):
        if word:
            self.file.write_text(word)
        restoring.restore_volume(self.caller, self.row, VolumeRestoreIn(snapshot=snapshot), key)
        volume_steps.advance(self.row.id)
        self.row.refresh_from_db()

    def kept(self):
        rows = self.row.snapshots.filter(state="ready").exclude(expires_at=None).order_by("created_at")
        return [self.layout.snapshot_volume(str(each.id), str(self.row.id)).read_text() for each in rows]


@pytest.fixture
def new_disk(owner, settings, tmp_path, monkeypatch):
    settings.LAYOUT = layout = Layout(tmp_path)
    for name in ("run", "store/volumes", "store/snapshots"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr(store, "clone", shutil.copyfile)
    monkeypatch.setattr(disks, "grow", lambda *_: None)
    Host.objects.create(name=settings.ROOST_HOST_NAME, cpu=1, memory_mib=1, free_bytes=2**40)
    return lambda: Disk(owner, layout)


def let_time_pass():
    Snapshot.objects.update(created_at=F("created_at") - undo.REPEAT_WITHIN)


def restore_with_no_room(disk, monkeypatch, fails):
    def clone(source, target):
        if fails(source):
            raise OSError("No space left on device")
        shutil.copyfile(source, target)

    with monkeypatch.context() as broken:
        broken.setattr(store, "clone", clone)
        disk.restore("new", key="once")


def test_an_undo_is_billed_takes_no_quota_and_expires(new_disk, owner, settings):
    disk = new_disk()
    disk.restore("new")
    assert (disk.file.read_text(), disk.kept()) == ("old", ["new"])
    assert quota.in_use(owner.team.id)["snapshots"] == 1
    billed = Interval.objects.filter(subject_id=disk.row.undo_snapshot_id, ended_at=None)
    left = disk.row.undo_snapshot.expires_at - timezone.now()
    assert timedelta(0) < timedelta(seconds=settings.UNDO_DELETE_S) - left < timedelta(hours=1)
    tasks.sweep()
    assert billed.exists()
    Snapshot.objects.exclude(expires_at=None).update(expires_at=timezone.now())
    tasks.sweep()
    assert not disk.kept() and not billed.exists() and Volume.objects.get().undo_snapshot is None
    assert Snapshot.objects.get(name="old").state == "ready"


def test_a_loop_of_restores_is_bounded_and_retries_push_out_no_work(new_disk):
    disk = new_disk()
    for word in "abcdef":
        let_time_pass()
        disk.restore(word)
    for _ in range(2 * undo.KEPT):
        disk.restore()
    assert disk.kept() == [*"bcdef", *["old"] * undo.KEPT]


def test_looking_through_many_snapshots_keeps_the_work_from_before_the_first(new_disk, owner):
    disk, names = new_disk(), [f"try{number}" for number in range(undo.KEPT + 2)]
    for name in names:
        disk.file.write_text(name)
        snapshot_steps.advance(taking.take_of_volume(owner, disk.row, SnapshotIn(name=name)).id)
    disk.file.write_text("work")
    for name in names:
        disk.restore(snapshot=name)
    assert disk.kept() == ["work", *names[1:-1]]


def test_a_retry_with_the_same_key_restores_nothing(new_disk):
    disk = new_disk()
    disk.restore("new", key="once")
    disk.restore("newer", key="once")
    assert (disk.file.read_text(), disk.kept()) == ("newer", ["new"])
    with pytest.raises(Conflict, match="different request"):
        disk.restore(snapshot="another", key="once")


def test_a_retry_finishes_a_restore_that_failed_after_its_undo_was_written(new_disk, monkeypatch):
    disk = new_disk()
    restore_with_no_room(disk, monkeypatch, fails=lambda source: source != disk.file)
    assert (disk.file.read_text(), disk.kept()) == ("new", ["new"])
    disk.restore(key="once")
    assert (disk.file.read_text(), disk.row.reason) == ("old", "")


def test_deleted_volumes_share_one_allowance(new_disk, owner):
    made = [new_disk() for _ in range(undo.KEPT + 1)]
    for disk in made:
        disk.restore("new")
        volumes.delete(owner, disk.row)
    tasks.sweep()
    assert [disk.kept() for disk in made] == [[], *[["new"]] * undo.KEPT]


def test_a_volume_that_cannot_be_kept_is_not_restored(new_disk, monkeypatch):
    disk = new_disk()
    restore_with_no_room(disk, monkeypatch, fails=lambda source: source == disk.file)
    assert "could not be kept: No space" in disk.row.reason
    assert (disk.file.read_text(), disk.row.state, disk.row.undo_snapshot) == ("new", "ready", None)
    disk.restore(key="once")
    assert (disk.file.read_text(), disk.kept()) == ("old", ["new"])
