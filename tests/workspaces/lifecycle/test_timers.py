"""Seeing and changing the timers that stop or delete. tests/gateways/test_timers.py has what holds them off."""

from datetime import timedelta

import pytest
from django.test import Client

from tests.support.rows import Rows
from workspaces import representations
from workspaces.lifecycle import creation, deletion, requests, updates
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.pages.timers import TimersForm
from workspaces.schemas import WorkspaceIn, WorkspacePatch
from workspaces.snapshots import forks
from workspaces.snapshots.schemas import ForkIn


@pytest.fixture
def rows(db, monkeypatch):
    return Rows(monkeypatch)


def create(rows, **wanted):
    return rows.settle(creation.create(rows.caller, WorkspaceIn(**wanted)))


def stop(rows, workspace):
    return rows.settle(requests.request(rows.caller, workspace, "stop"))


def test_a_reply_says_when_a_timer_deletes_and_null_turns_it_off(rows):
    workspace = create(rows, delete_after_stop_s=60)
    assert representations.workspace(workspace).auto_delete_at is None
    workspace = stop(rows, workspace)
    assert 59 < (representations.workspace(workspace).auto_delete_at - workspace.moved_at) / timedelta(seconds=1) <= 60
    workspace = updates.update(rows.caller, workspace, WorkspacePatch(delete_after_stop_s=None))
    assert representations.workspace(workspace).auto_delete_at is None
    assert rows.state_after(70, workspace) == State.STOPPED


def test_a_timer_that_is_set_on_a_sleeper_counts_from_then(rows):
    workspace = stop(rows, create(rows))
    rows.skip(3600)
    updates.update(rows.caller, workspace, WorkspacePatch(delete_after_stop_s=60))
    assert rows.state_after(50, workspace) == State.STOPPED
    assert rows.state_after(20, workspace) == State.DELETED


@pytest.mark.parametrize(("asked", "outcome"), [(True, State.STOPPED), (False, State.SUSPENDED)])
def test_only_the_idle_timers_suspend_turns_into_a_stop(rows, asked, outcome):
    with changing(create(rows, on_idle="stop")) as change:
        change.want(State.SUSPENDED, only_if_idle=True, asked=asked)
    assert rows.state_after(1, rows.settle(change.workspace)) == outcome


def test_the_suspend_that_precedes_an_idle_stop_deletes_nothing(rows):
    with changing(create(rows, on_idle="stop", delete_after_suspend_s=0)) as change:
        change.want(State.SUSPENDED, only_if_idle=True, asked=True)
    workspace = rows.settle(change.workspace)
    deletion.sweep()
    assert rows.state_after(1, workspace) == State.STOPPED


def test_a_fork_is_not_deleted_by_its_parents_timers(rows):
    [child] = forks.fork(rows.caller, create(rows, on_idle="stop", delete_after_stop_s=0), ForkIn())
    assert (child.on_idle, child.delete_after_stop_s) == ("stop", None)


def test_a_stale_form_revives_no_timer(rows):
    workspace = create(rows, delete_after_stop_s=60, lifetime_s=600, on_expiry="delete")
    shown = {field.name: field.value() or "" for field in TimersForm(None, workspace)}
    sent = shown | {f"initial-{name}": value for name, value in shown.items()} | {"on_idle": "stop"}
    updates.update(rows.caller, workspace, WorkspacePatch(delete_after_stop_s=None, lifetime_s=None))
    browser = Client()
    browser.force_login(rows.caller.user)
    assert "Saved" in browser.post(f"/workspaces/{workspace.id}/timers/", sent).text
    workspace.refresh_from_db()
    assert (workspace.on_idle, workspace.delete_after_stop_s, workspace.expires_at) == ("stop", None, None)
