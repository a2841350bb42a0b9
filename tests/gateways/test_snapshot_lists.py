"""The SDKs have no way to undo a restore, so their lists hold only the snapshots that someone asked for."""

from gateways.daytona import snapshots
from tests.support.rows import Rows
from workspaces.lifecycle import creation
from workspaces.models import Snapshot
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import undo


def test_daytonas_list_leaves_undo_snapshots_out(db, monkeypatch):
    rows = Rows(monkeypatch)
    workspace = creation.create(rows.caller, WorkspaceIn())
    of_it = {"team": workspace.team, "host": rows.host, "workspace": workspace, "state": "ready"}
    asked = Snapshot.objects.create(name="asked", **of_it)
    Snapshot.objects.create(name="before-restore", expires_at=undo.expiry(), **of_it)
    assert [each for each in snapshots.everything(rows.caller) if isinstance(each, Snapshot)] == [asked]
