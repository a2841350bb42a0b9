"""What the periodic sweeps make of rows after a restored backup, during a drain, and when a host is lost."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.conf import settings
from django.utils import timezone

from accounts.models import Team
from billing.models import Interval
from roost.host.backups import restoring
from roost.host.backups.catalogue import Catalogue
from workspaces import tasks
from workspaces.hosts import drains, loss
from workspaces.lifecycle import deletion, timers
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Host, Volume, Workspace
from workspaces.volumes import volumes

SIZE = {"cpu": 1, "memory_mib": 128, "disk_gib": 1}
IDLE = {"state": State.SUSPENDED, "wanted": State.SUSPENDED, "only_if_idle": True, "on_idle": "stop"}


def new_host(name, **facts):
    return Host.objects.create(name=name, cpu=4, memory_mib=4096, free_bytes=2**40, **facts)


@pytest.fixture
def owner(db):
    host = new_host(settings.ROOST_HOST_NAME, steady_since=timezone.now() - timedelta(days=2))
    return {"team": Team.objects.create(name="t"), "host": host}


def test_a_restored_backup_puts_off_the_deletions_that_fell_due_since(owner):
    past = timezone.now() - timedelta(days=1)
    Workspace.objects.create(name="a", state=State.STOPPED, wanted=State.STOPPED, delete_at=past, **SIZE, **owner)
    Workspace.objects.create(
        name="b", state=State.STOPPED, wanted=State.STOPPED, expires_at=past, on_expiry="delete", **SIZE, **owner
    )
    restoring.settle_rows(Catalogue(host=settings.ROOST_HOST_NAME, taken_at=past))
    deletion.sweep()
    timers.sweep()
    assert [each.state for each in Workspace.objects.all()] == [State.STOPPED] * 2


def test_volumes_that_were_deleted_on_their_way_do_not_hold_up_a_drain(owner):
    other = new_host("other")
    for _ in range(drains.AT_ONCE):
        Volume.objects.create(name=uuid4().hex, size_gib=1, state=Volume.State.DELETED, destination=other, **owner)
    last = Volume.objects.create(name="last", size_gib=1, state=Volume.State.READY, **owner)
    Host.objects.filter(pk=owner["host"].pk).update(cordoned=True, draining=True)
    drains.sweep()
    last.refresh_from_db()
    assert (last.state, last.destination) == (Volume.State.MOVING, other)


def test_a_host_is_not_marked_lost_without_stopping_the_meter_of_its_volumes(owner, monkeypatch, caplog):
    far = new_host("far", revoked_at=timezone.now())
    volume = Volume.objects.create(name="v", size_gib=1, actual_gib=1, team=owner["team"], host=far)
    with volumes.locked(volume):
        volume.state = Volume.State.READY
    running = Interval.objects.filter(subject_id=volume.id, ended_at=None)
    assert running.exists()

    with monkeypatch.context() as broken:
        broken.setattr(Volume, "meter_storage", lambda *_: 1 / 0)
        loss.sweep()
    assert "ZeroDivisionError" in caplog.text
    assert running.exists() and Host.objects.get(pk=far.pk).lost_at is None
    loss.sweep()
    assert not running.exists()


@pytest.mark.parametrize(
    ("due", "outcome"),
    [
        (lambda past: {"expires_at": past, "on_expiry": "delete"}, State.DELETING),
        (lambda past: {"delete_at": past}, State.DELETING),
        (lambda past: {"asleep_since": past, "delete_after_stop_s": 1}, State.DELETING),
        (lambda past: {"asleep_since": past, **IDLE}, State.STOPPING),
        (lambda past: {"deadline": past, "state": State.STOPPING}, State.FAILED),
        (lambda past: {"archive_after_s": 1, "moved_at": past}, State.ARCHIVING),
    ],
    ids=["lifetime", "deletion", "retention", "idle", "deadline", "archive"],
)
def test_a_row_that_fails_holds_up_no_other(owner, monkeypatch, caplog, due, outcome):
    fields = {"state": State.STOPPED, "wanted": State.STOPPED} | due(timezone.now() - timedelta(days=1))
    rows = [Workspace.objects.create(name=name, **fields, **SIZE, **owner) for name in ("good1", "bad", "good2")]
    save = Change.save
    monkeypatch.setattr(Change, "save", lambda change: 1 / 0 if change.workspace.name == "bad" else save(change))
    tasks.sweep()
    assert [Workspace.objects.get(pk=row.pk).state for row in rows] == [outcome, fields["state"], outcome]
    assert str(rows[1].id) in caplog.text
