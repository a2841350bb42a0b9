"""What a step does when it meets a fault of the platform, or needs another workspace's step."""

import pytest

from machines.errors import MachineError, PlatformFault
from tests.support.rows import Rows
from workspaces.lifecycle import creation, requests
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Workspace
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import forks
from workspaces.snapshots.schemas import ForkIn
from workspaces.worker import snapshot_steps, starts, steps


def test_a_forks_child_holds_no_thread_while_its_parent_waits(db, monkeypatch):
    def fail(parent):
        attempts.append(parent)
        if len(attempts) > 1:
            raise SystemExit("The child has kept its thread.")
        raise PlatformFault("The relay does not answer.")

    rows, attempts = Rows(monkeypatch), []
    [child] = forks.fork(rows.caller, rows.settle(creation.create(rows.caller, WorkspaceIn())), ForkIn())
    monkeypatch.setattr(snapshot_steps, "take_due", fail)
    steps.advance(child.id)
    child.refresh_from_db()
    assert (child.state, child.events.latest("id").kind) == (State.STARTING, "waiting")


@pytest.mark.parametrize("state", [State.STARTING, State.RUNNING])
def test_a_start_or_a_change_waits_while_the_host_has_frozen_the_guest(db, monkeypatch, settings, state):
    def time_out(_):
        raise MachineError("The workspace's agent did not answer within 120 s.")

    rows = Rows(monkeypatch)
    workspace = creation.create(rows.caller, WorkspaceIn())
    if state == State.RUNNING:
        with changing(rows.settle(workspace)) as change:
            change.revise()
    monkeypatch.setattr(starts, "start", time_out)
    (note := settings.LAYOUT.hold_note(str(workspace.id))).touch()
    assert not steps.advance(workspace.id)
    note.unlink(missing_ok=True)
    workspace.refresh_from_db()
    assert (workspace.state, workspace.pending, workspace.events.latest("id").kind) == (state, True, "waiting")


def test_a_forks_child_does_not_wait_for_its_parents_archive(db, monkeypatch):
    def copy(parent):
        parent.snapshots.update(due=False)
        Workspace.objects.filter(pk=parent.pk).update(copying=False)

    def arrive(workspace):
        taken.append(workspace.id)
        Workspace.objects.filter(pk=workspace.pk).update(state=workspace.wanted, source=None)

    rows, taken = Rows(monkeypatch), []
    parent = rows.settle(creation.create(rows.caller, WorkspaceIn()))
    parent = rows.settle(requests.request(rows.caller, parent, "stop"))
    [child] = forks.fork(rows.caller, parent, ForkIn())
    requests.request(rows.caller, parent, "archive")
    monkeypatch.setattr(snapshot_steps, "take_due", copy)
    monkeypatch.setattr(starts, "start", arrive)
    monkeypatch.setitem(steps._STEPS, State.ARCHIVING, arrive)
    steps.advance(child.id)
    assert taken == [child.id]
