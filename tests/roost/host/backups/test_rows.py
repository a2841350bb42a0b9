"""What a backup and a restore do to the database."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.conf import settings
from django.template.loader import render_to_string
from django.utils import timezone

from accounts.models import Team
from billing.models import Interval
from roost.host.backups import joined_hosts, restoring
from roost.host.backups.catalogue import Catalogue
from roost.host.errors import HostError
from workspaces.hosts import backup_runs, loss, overview
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import BackupRun, Copy, Host, Snapshot, Spare, Volume, Workspace

SIZE = {"cpu": 1, "memory_mib": 128, "disk_gib": 1, "runtime": "gvisor"}


def new_host(name, **facts):
    return Host.objects.create(name=name, cpu=4, memory_mib=4096, runtimes={"gvisor": {"isolation": "gvisor"}}, **facts)


@pytest.fixture
def here(db):
    return new_host(settings.ROOST_HOST_NAME)


@pytest.fixture
def far(here):
    return new_host("far", joined=True)


@pytest.fixture
def team(db):
    return Team.objects.create(name="t")


def running(team, host):
    workspace = Workspace.objects.create(name=uuid4().hex, team=team, host=host, slot=1, **SIZE)
    with changing(workspace) as change:
        change.move(State.RUNNING)
        change.at = change.workspace.moved_at = timezone.now() - timedelta(hours=1)
    return workspace


def catalogue_of(*rows, **facts):
    objects = {row.archive_key: "digest" for row in rows}
    taken_at = timezone.now().replace(microsecond=0) - timedelta(minutes=30)
    return Catalogue(host=settings.ROOST_HOST_NAME, taken_at=taken_at, objects=objects, **facts)


@pytest.mark.parametrize("lost", [False, True])
def test_the_first_host_takes_over_all_that_a_joined_one_held(team, here, far, lost):
    near, workspace = running(team, here), running(team, far)
    volume = Volume.objects.create(
        name="v", team=team, host=far, destination=here, size_gib=1, actual_gib=1, state=Volume.State.MOVING
    )
    snapshot = Snapshot.objects.create(team=team, host=far, volume=volume, state=Snapshot.State.READY, due=False)
    Copy.objects.create(host=far, path=snapshot.archive_key)
    Spare.objects.create(host=far, slot=2)
    if lost:
        Host.objects.filter(pk=far.pk).update(revoked_at=timezone.now())
        loss.sweep()
    catalogue = catalogue_of(near, workspace, volume, snapshot)

    for _ in range(2):  # an interrupted restore is run again
        joined_hosts.take_over(catalogue, ["far"])
    restoring.settle_rows(catalogue)
    assert list(Host.objects.all()) == [here]
    assert list(Workspace.objects.values_list("state", flat=True)) == [State.SUSPENDED] * 2
    assert Volume.objects.values_list("state", "destination").get() == (Volume.State.READY, None)
    assert Copy.objects.get().path == snapshot.archive_key
    computing = Interval.objects.filter(subject_id=workspace.id, vcpu__gt=0)
    assert not computing.filter(ended_at=None).exists()
    assert lost or computing.get().ended_at == catalogue.taken_at


def test_a_host_whose_disks_are_not_in_the_backup_keeps_its_workspaces(team, far):
    workspace = running(team, far)
    for catalogue in (catalogue_of(), catalogue_of(workspace, format=1)):
        with pytest.raises(HostError, match="none of the disks of far"):
            joined_hosts.take_over(catalogue, ["far"])
    assert Workspace.objects.get().host == far


def test_a_host_keeps_its_newer_disks_unless_it_is_named(team, here, far):
    kept, brought = running(team, far), running(team, new_host("gone", joined=True))
    catalogue = catalogue_of(kept, brought)
    joined_hosts.take_over(catalogue, [])
    with pytest.raises(HostError, match=r"no joined host named typo\. It has far, gone"):
        joined_hosts.take_over(catalogue, ["gone", "typo"])
    assert joined_hosts.remaining() == ["far", "gone"]
    joined_hosts.take_over(catalogue, ["gone"])
    assert dict(Workspace.objects.values_list("pk", "host")) == {kept.pk: far.pk, brought.pk: here.pk}


def test_the_admin_panel_shows_the_last_good_backup_and_what_is_wrong(here):
    def after(**run):
        if run:
            backup_runs.record(BackupRun(**{"taken_at": timezone.now(), "place": "/backups"} | run))
        return render_to_string("admin/_backups.html", overview.summary())

    assert "no good backup" in after()
    page = after(taken_at=timezone.now() - timedelta(days=3), shares_disk=True)
    assert "3\xa0days ago" in page and "Overdue" in page and "same disk" in page
    page = after(problem="The disk is full.")
    assert "3\xa0days ago" in page and "The disk is full." in page
    page = after(encrypted=True)
    assert "notice" not in page and "Overdue" not in page
