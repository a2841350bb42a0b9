"""A sandbox whose timer raises does not hold up the others."""

import pytest

from accounts import teams
from billing import defaults
from gateways.daytona import models as daytona
from gateways.daytona.tasks import run_timers
from gateways.e2b import models as e2b
from gateways.e2b.tasks import clear_up
from tests.support.faults import fail_once
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import Change
from workspaces.models import Host, Workspace


def due_in_daytona(workspace):
    daytona.Sandbox.objects.create(team=workspace.team, workspace=workspace, auto_delete_minutes=0)


def due_in_e2b(workspace):
    e2b.Sandbox.objects.create(workspace=workspace, timeout_s=1, retention_s=0)


@pytest.mark.parametrize(("task", "make_due"), [(run_timers, due_in_daytona), (clear_up, due_in_e2b)])
def test_a_bad_sandbox_does_not_block_the_next(db, monkeypatch, task, make_due):
    defaults.install()
    _, team = teams.create_user_with_team("owner@example.com", None, "Acme")
    host = Host.objects.create(name="one", cpu=2, memory_mib=4096)
    stopped = {"cpu": 1, "memory_mib": 128, "disk_gib": 1, "state": State.STOPPED, "wanted": State.STOPPED}
    for name in ("first", "second"):
        make_due(Workspace.objects.create(team=team, host=host, name=name, **stopped))
    fail_once(monkeypatch, Change, "want")
    task.run()
    assert sorted(Workspace.objects.values_list("wanted", flat=True)) == [State.DELETED, State.STOPPED]
