"""What a guest's agent is told about its workspace."""

from machines.pressure import report
from machines.pressure.report import Hold, Report
from tests.support.rows import Rows
from workspaces.lifecycle import creation, requests
from workspaces.lifecycle.states import State
from workspaces.models import Snapshot
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import records, restoring
from workspaces.snapshots.schemas import RestoreIn
from workspaces.worker.machine import setup_of


def test_a_restore_that_overtakes_a_wake_counts_as_a_start(db, monkeypatch):
    """Otherwise the agent from the snapshot would run a retried command a second time."""
    rows = Rows(monkeypatch)
    workspace = rows.settle(creation.create(rows.caller, WorkspaceIn()))
    settings = {name: getattr(workspace, name) for name in records.SETTINGS}
    of_it = {"team": workspace.team, "host": rows.host, "workspace": workspace, "settings": settings}
    Snapshot.objects.create(name="old", state="ready", due=False, **of_it)
    rows.settle(requests.request(rows.caller, workspace, "suspend"))
    assert not setup_of(requests.wake(rows.caller, workspace), {})["is_start"]

    restored = restoring.restore(rows.caller, workspace, RestoreIn(snapshot="old"))
    assert restored.state == State.RESUMING and setup_of(restored, {})["is_start"]


def test_a_pause_in_saved_memory_ends_unless_the_watcher_will_end_it(db, monkeypatch):
    workspace = creation.create(Rows(monkeypatch).caller, WorkspaceIn())
    name = str(workspace.id)
    for found, held in (
        (Report(holds={name: Hold.PAUSED}, paused=[name]), True),
        (Report(holds={name: Hold.MEMORY}), False),
        (Report(paused=[name]), False),
    ):
        monkeypatch.setattr(report, "read", lambda _, found=found: found)
        assert setup_of(workspace, {})["held"] is held
