"""The SDKs' timers delete what they were set to delete, and nothing that Roost has said it keeps."""

import asyncio

import pytest
from django.conf import settings
from django.utils import timezone

from billing import budgets
from common.errors import Unavailable
from gateways.daytona import inputs, representations, snapshots
from gateways.daytona import sandboxes as daytona
from gateways.daytona.control import lifecycle as daytona_lifecycle
from gateways.e2b import mounts, templates
from gateways.e2b import sandboxes as e2b
from gateways.e2b.api import payloads
from gateways.e2b.api import sandboxes as e2b_api
from gateways.e2b.api import snapshots as e2b_snapshots
from roost.host.backups import restoring
from roost.host.backups.catalogue import Catalogue
from tests.support.rows import Rows
from workspaces import representations as rest
from workspaces.lifecycle import creation, deletion, requests, updates, waiting
from workspaces.lifecycle.states import Memory, State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Host, Image, Volume, Workspace
from workspaces.schemas import VolumeIn, WorkspaceIn, WorkspacePatch
from workspaces.snapshots import forks
from workspaces.snapshots.schemas import ForkIn
from workspaces.volumes import volumes

UNDO_S = settings.UNDO_DELETE_S


@pytest.fixture
def rows(db, monkeypatch):
    return Rows(monkeypatch)


def in_daytona(rows, **wanted):
    return rows.settle(daytona.create(rows.caller, inputs.SandboxIn(**wanted)).workspace)


def in_e2b(rows, key="", **wanted):
    e2b_api._create(rows.caller, payloads.NewSandbox(**wanted), templates.resolve(rows.caller, "base"), key)
    return rows.settle(Workspace.objects.latest("created_at"))


def ask(rows, workspace, action):
    return rows.settle(requests.request(rows.caller, workspace, action))


def auto_deleting(rows):
    return in_daytona(rows, auto_delete_interval=1)


def retained(rows):
    return in_e2b(rows, paused_retention_seconds=60, auto_pause=True)


def short_lived(rows):
    return in_daytona(rows, ttl_minutes=1)


every_timer = pytest.mark.parametrize(
    ("make", "action"), [(auto_deleting, "stop"), (retained, "suspend"), (retained, "stop"), (short_lived, "start")]
)


@every_timer
def test_a_timer_deletes_on_time(rows, make, action):
    workspace = ask(rows, make(rows), action)
    assert rows.state_after(50, workspace) == workspace.state
    assert rows.state_after(20, workspace) == State.DELETED


def test_auto_delete_spares_a_paused_sandbox_and_counts_anew_from_each_stop(rows):
    workspace = ask(rows, auto_deleting(rows), "suspend")
    assert rows.state_after(70, workspace) == State.SUSPENDED
    assert rows.state_after(70, ask(rows, workspace, "archive")) == State.ARCHIVED
    workspace = ask(rows, auto_deleting(rows), "stop")
    rows.skip(50)
    assert rows.state_after(70, ask(rows, workspace, "start")) == State.RUNNING
    assert rows.state_after(50, ask(rows, workspace, "stop")) == State.STOPPED
    assert rows.state_after(20, ask(rows, workspace, "archive")) == State.DELETED


@every_timer
@pytest.mark.parametrize("down_s", [30, 3600])
def test_a_restored_backup_puts_off_every_timer(rows, make, action, down_s):
    workspace, taken_at = ask(rows, make(rows), action), timezone.now()
    rows.skip(down_s)
    restoring.settle_rows(Catalogue(host=rows.host.name, taken_at=taken_at))
    assert rows.state_after(UNDO_S - 10, workspace) != State.DELETED
    assert rows.state_after(20, workspace) == State.DELETED


@every_timer
def test_a_timer_that_fell_due_while_roost_was_down_is_put_off(rows, make, action):
    workspace = ask(rows, make(rows), action)
    assert rows.state_after(3600, workspace, down=True) in (State.STOPPED, State.SUSPENDED)
    assert rows.state_after(UNDO_S - 10, workspace) != State.DELETED
    assert rows.state_after(20, workspace) == State.DELETED


@every_timer
def test_no_timer_deletes_what_is_on_a_lost_host(rows, make, action):
    workspace = ask(rows, make(rows), action)
    Host.objects.update(lost_at=timezone.now())
    for _ in range(2):
        assert rows.state_after(2 * UNDO_S, workspace) != State.DELETED
    Host.objects.update(lost_at=None)
    assert rows.state_after(1, workspace, down=True) != State.DELETED
    assert rows.state_after(UNDO_S + 1, workspace) == State.DELETED


@pytest.mark.parametrize("make", [auto_deleting, retained, short_lived])
def test_a_scheduled_deletion_keeps_its_date_and_undoing_it_keeps_the_sandbox(rows, make):
    workspace = rows.settle(deletion.schedule(rows.caller, make(rows)))
    assert rows.state_after(UNDO_S - 10, ask(rows, workspace, "stop")) == State.STOPPED
    deletion.undo(rows.caller, workspace)
    assert rows.state_after(2 * UNDO_S, workspace) == State.STOPPED


def test_stopping_an_ephemeral_sandbox_does_not_hasten_its_scheduled_deletion(rows):
    workspace = rows.settle(deletion.schedule(rows.caller, in_daytona(rows, auto_delete_interval=0)))
    assert daytona_lifecycle._request(rows.caller, workspace.name, "stop").state == State.STOPPED


def spend_the_budget(rows, monkeypatch, workspace):
    monkeypatch.setattr(budgets, "capped", lambda: ({rows.caller.team.id}, set()))
    assert rows.state_after(0, workspace) == State.SUSPENDED
    Workspace.objects.update(memory=Memory.RESIDENT)
    assert rows.state_after(0, workspace) == State.STOPPED
    return rows.settle(workspace)


@pytest.mark.parametrize("make", [auto_deleting, retained])
def test_what_a_spent_budget_stops_is_kept(rows, monkeypatch, make):
    workspace = spend_the_budget(rows, monkeypatch, make(rows))
    assert workspace.reason == "Its budget is spent. Its files are kept."
    assert rows.state_after(10 * UNDO_S, workspace) == State.STOPPED
    assert rows.state_after(70, workspace) == State.STOPPED


def test_a_spent_budget_says_until_when_a_sandbox_with_a_ttl_is_kept(rows, monkeypatch):
    workspace = spend_the_budget(rows, monkeypatch, short_lived(rows))
    assert rows.state_after(70, workspace) == State.STOPPED
    assert f"kept until {rest.workspace(workspace).auto_delete_at:%d %b %Y at %H:%M} UTC." in workspace.reason
    assert rows.state_after(UNDO_S - 10, workspace) == State.STOPPED
    assert rows.state_after(20, workspace) == State.DELETED


@pytest.mark.parametrize("make", [auto_deleting, retained])
@pytest.mark.parametrize("state", [State.SUSPENDED, State.STOPPED])
def test_a_sleep_that_roost_imposes_starts_no_timer(rows, make, state):
    with changing(make(rows)) as change:
        change.want(state, "Roost was shut down.")
    workspace = rows.settle(change.workspace)
    assert [rows.state_after(UNDO_S, workspace) for _ in range(3)] == [state] * 3


def test_the_label_of_a_helper_does_nothing_to_a_users_workspace(rows):
    volume = volumes.create(rows.caller, VolumeIn())
    wanted = WorkspaceIn(labels={"roost.e2b-volume": str(volume.id)})
    workspace = ask(rows, rows.settle(creation.create(rows.caller, wanted)), "suspend")
    assert rows.state_after(70, workspace) == State.SUSPENDED
    assert not mounts._helper_workspaces(rows.caller, volume).exists()


def test_a_helper_goes_as_soon_as_it_sleeps_for_any_reason(rows):
    volume = volumes.create(rows.caller, VolumeIn())
    Volume.objects.update(state=Volume.State.READY)
    helper = rows.settle(mounts._workspace_with(rows.caller, Volume.objects.get())[0])
    assert list(mounts._helper_workspaces(rows.caller, volume)) == [helper]
    with changing(helper) as change:
        change.want(State.SUSPENDED, "Roost was shut down.")
    assert rows.state_after(60, rows.settle(helper), down=True) == State.DELETED


def test_an_images_labels_do_not_size_its_sandboxes(rows):
    Image.objects.filter(name="code").update(labels={"daytona.cpu": "2"})
    assert snapshots.start_from(rows.caller, "code") == {"image": "code"}


def test_daytona_shows_the_timers_of_the_workspace(rows):
    shown = representations.shown(in_daytona(rows, auto_delete_interval=5, auto_stop_interval=7))
    assert [shown[f"auto{name}Interval"] for name in ("Delete", "Stop", "Pause")] == [5, 7, 0]
    assert representations.shown(in_daytona(rows, auto_delete_interval=-7))["autoDeleteInterval"] == -1


def test_a_paused_sandbox_that_is_woken_from_outside_pauses_again_and_is_not_killed(rows):
    workspace = ask(rows, in_e2b(rows, timeout=100), "suspend")
    assert rows.state_after(3600, workspace) == State.SUSPENDED
    woken = rest.workspace(rows.settle(requests.wake(rows.caller, workspace)))
    assert woken.expires_at and woken.on_expiry == "suspend"
    assert rows.state_after(90, workspace) == State.RUNNING
    assert rows.state_after(20, workspace) == State.SUSPENDED

    rows.settle(requests.wake(rows.caller, workspace))
    e2b.set_timeout(rows.caller, e2b.lookup(workspace.id), 10)
    assert rows.state_after(20, workspace) == State.DELETED


class TestUndoingAFailedRequest:
    @pytest.fixture
    def rows(self, transactional_db, monkeypatch):
        return Rows(monkeypatch)

    def create_failing(self, rows, monkeypatch):
        async def fail(asked):
            raise Unavailable("Made to fail.")

        monkeypatch.setattr(waiting, "carried_out", fail)
        with pytest.raises(Unavailable, match="Made to fail"):
            asyncio.run(e2b_api.create(rows.request, payloads.NewSandbox(), "key"))
        return Workspace.objects.get().state

    def test_a_create_deletes_what_it_made(self, rows, monkeypatch):
        assert self.create_failing(rows, monkeypatch) == State.DELETING

    def test_a_repeated_create_leaves_the_sandbox(self, rows, monkeypatch):
        in_e2b(rows, "key")
        assert self.create_failing(rows, monkeypatch) == State.RUNNING

    def test_a_repeated_create_leaves_the_timeout(self, rows):
        workspace = in_e2b(rows, "key")
        asyncio.run(e2b_api.create(rows.request, payloads.NewSandbox(), "key"))
        assert rows.settle(workspace).expires_at == workspace.expires_at

    @pytest.mark.parametrize("waiter", [0, 1], ids=["first", "repeat"])
    def test_a_fork_leaves_a_running_child_that_another_request_has_been_given(self, rows, waiter):
        parent = in_e2b(rows)
        asked = [forks.fork(rows.caller, parent, ForkIn(count=2), "key") for _ in range(2)][waiter]
        Workspace.objects.update(source=None)
        rows.settle(asked[0])
        with changing(asked[1]) as change:
            change.fail("Made to fail.")
        with pytest.raises(Unavailable, match="Made to fail"):
            asyncio.run(forks.running(rows.caller, asked))
        assert rows.settle(asked[0]).state == State.RUNNING


def test_an_e2b_fork_gets_no_timer_that_its_parent_lacks(rows):
    parent = updates.update(rows.caller, in_e2b(rows), WorkspacePatch(delete_after_stop_s=0))
    [child] = e2b_snapshots._fork(rows.caller, parent.id.hex, e2b_snapshots.Fork())
    assert (child.workspace.delete_after_stop_s, child.workspace.delete_after_suspend_s) == (0, None)
