"""ROOST_CHAOS=OPERATIONS,KILLS,SEED sets the size of the slow run. The full one is 1000,100,1."""

import os

import pytest

from tests.roost.recovery import chaos, host, ledger

SIZE = [int(number) for number in os.environ.get("ROOST_CHAOS", "140,14,1").split(",")]


@pytest.mark.timeout(2 * 3600)  # each operation has a deadline of its own
@pytest.mark.parametrize(
    ("runtimes", "operations", "kills", "seed"),
    [
        pytest.param(["container", "gvisor"], 35, 7, 2, id="short"),
        pytest.param(["container", "container", "gvisor", "microvm"], *SIZE, id="long", marks=pytest.mark.slow),
    ],
)
def test_kills_lose_nothing_and_leave_nothing(stack, api, runtimes, operations, kills, seed):
    tally = chaos.run(stack, runtimes, operations, kills, seed)
    print(dict(sorted(tally.items())))
    assert sum(tally[name] for name in chaos.OPERATIONS) == operations
    host.wait_ready(stack)
    host.wait_holdings(stack, {})
    assert api.get("/workspaces").json()["items"] == api.get("/volumes").json()["items"] == []
    assert all(until for spans in ledger.billed_runs(stack).values() for _, until in spans)
