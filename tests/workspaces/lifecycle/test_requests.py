"""What a request for a state is told."""

from decimal import Decimal

import pytest

from billing import budgets
from common.errors import Conflict
from tests.support.rows import Rows
from workspaces.lifecycle import creation, requests
from workspaces.schemas import WorkspaceIn


def test_a_use_of_a_stopped_workspace_is_told_to_start_it_only_if_the_budget_allows_that(db, monkeypatch):
    def refusal():
        with pytest.raises(Conflict) as raised:
            requests.wake(rows.caller, workspace)
        return raised.value.code

    rows = Rows(monkeypatch)
    workspace = rows.settle(creation.create(rows.caller, WorkspaceIn()))
    workspace = rows.settle(requests.request(rows.caller, workspace, "stop"))
    assert refusal() == "not_running"
    budgets.create(rows.caller, rows.caller.team, amount=Decimal(0), grace_s=0)
    assert refusal() == "budget_exceeded"
