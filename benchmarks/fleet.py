"""The part of `benchmarks.control_plane` that runs inside Roost's own Django."""

import json
import statistics
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from accounts.callers import Caller
from accounts.models import Membership, Team
from billing.models import Reservation
from common.api import Paging, page
from workspaces import representations
from workspaces.api.workspaces import Filters
from workspaces.hosts import placement
from workspaces.lifecycle import creation, timers
from workspaces.models import Host, Workspace
from workspaces.schemas import WorkspaceIn

REPEATS = 200
TEAMS = 10
MEMORY_MIB = 512


@transaction.atomic
def measure(hosts: int, workspaces: int) -> None:
    """Nothing is committed, so no worker acts on the rows."""
    member = Membership.objects.select_related("user", "team").get()
    caller = Caller(member.user, member.team, member.role)
    _fill(caller.team, hosts, workspaces)

    def create() -> None:
        with transaction.atomic():
            creation.create(caller, WorkspaceIn(runtime="gvisor"))
            transaction.set_rollback(True)

    def listing(filters: Filters) -> Callable[[], None]:
        def read() -> None:
            items = representations.workspaces(page(filters.of(caller), Paging())["items"])
            assert len(items) == Paging().limit

        return read

    jobs: dict[str, Callable[[], object]] = {
        "Placement": lambda: placement.best(placement.Need("gvisor", 1, 1024, "images/any")),
        "Create, with placement, quota and audit": create,
        "A page of 100": listing(Filters()),
        "A page of 100, by label": listing(Filters(label=["batch=1"])),
        "The periodic sweep": timers.sweep,
    }
    print(json.dumps({name: _median_s(job) for name, job in jobs.items()}))
    transaction.set_rollback(True)


def _fill(own_team: Team, host_count: int, workspace_count: int) -> None:
    """Ten teams of equal size. One workspace in 19 runs, and the others are suspended."""
    real, now = Host.objects.get(), timezone.now()
    Host.objects.update(cordoned=True)
    facts = {"cpu": 64, "memory_mib": 2**18, "free_bytes": 2**41, "runtimes": real.runtimes}
    hosts = Host.objects.bulk_create(
        Host(name=f"simulated-{number}", held_mib=number * 1000, last_seen_at=now + timedelta(hours=1), **facts)
        for number in range(host_count)
    )
    teams = [own_team, *Team.objects.bulk_create(Team(name=f"team-{number}") for number in range(1, TEAMS))]
    rows = Workspace.objects.bulk_create(
        (
            Workspace(
                team=teams[number // host_count % TEAMS],
                host=hosts[number % host_count],
                slot=number // host_count + 1,
                name=f"workspace-{number}",
                labels={"batch": str(number % 7)},
                runtime="gvisor",
                isolation="gvisor",
                cpu=1,
                memory_mib=MEMORY_MIB,
                disk_gib=10,
                state="suspended" if number % 19 else "running",
                wanted="suspended" if number % 19 else "running",
                created_at=now - timedelta(seconds=number),
            )
            for number in range(workspace_count)
        ),
        batch_size=1000,
    )
    claims = (Reservation(subject_id=row.id, team_id=row.team_id, workspaces=1, disk_gib=10) for row in rows)
    Reservation.objects.bulk_create(claims, batch_size=1000)
    connection.cursor().execute("ANALYZE")


def _median_s(job: Callable[[], object]) -> float:
    times_s = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        job()
        times_s.append(time.perf_counter() - began)
    return statistics.median(times_s)
