"""What a step does when it meets a fault of the platform."""

from machines.errors import PlatformFault
from tests.support.rows import Rows
from workspaces.lifecycle import creation
from workspaces.lifecycle.states import State
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import forks
from workspaces.snapshots.schemas import ForkIn
from workspaces.worker import snapshot_steps, steps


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
