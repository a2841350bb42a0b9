"""ROOST_CHAOS=OPERATIONS,FAULTS,SEED sets the size of the slow run. The full one is 3000,300,1."""

import os

import pytest

from tests.roost.recovery import chaos, host, ledger
from tests.roost.recovery.chaos_users import OPERATIONS, User
from tests.roost.recovery.test_backups import back_up, restore, succeeded

SIZE = [int(number) for number in os.environ.get("ROOST_CHAOS", "200,20,1").split(",")]


def check_in_backup(users, stack, place, spare):
    """A last backup, on top of those that the faults met, restores all that the users were promised."""
    succeeded(back_up(stack, place))
    succeeded(stack.roost("backups", "verify", str(place)))
    succeeded(restore(spare, place))
    spare.start()
    for user in users:
        there = User(spare.client(user.api.headers["Authorization"].split()[1]), user.name, user.runtime, 0)
        there.route, there.files = user.route, user.files
        there.check()


@pytest.mark.timeout(3 * 3600)  # each operation has a deadline of its own
@pytest.mark.parametrize(
    ("runtimes", "operations", "faults", "seed"),
    [
        pytest.param(["container", "gvisor"], 40, 20, 2, id="short"),
        pytest.param(
            ["container", "container", "gvisor", "gvisor", "microvm"], *SIZE, id="long", marks=pytest.mark.slow
        ),
    ],
)
def test_faults_lose_nothing_and_leave_nothing(stack, place, spare, runtimes, operations, faults, seed):
    users, tally = chaos.run(stack, runtimes, operations, faults, seed, lambda: back_up(stack, place).returncode == 0)
    print(dict(sorted(tally.items())))
    assert sum(tally[name] for name in OPERATIONS) == operations
    host.wait_ready(stack)
    if operations >= 100:  # a second Roost takes half a minute
        check_in_backup(users, stack, place, spare)
    for user in users:
        user.end()
    host.wait_holdings(stack, {})
    for user, kind in ((user, kind) for user in users for kind in ("workspaces", "volumes", "snapshots")):
        assert user.api.get(f"/{kind}").json()["items"] == []
    assert all(until for spans in ledger.billed_runs(stack).values() for _, until in spans)
