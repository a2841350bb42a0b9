import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from machines import loop
from machines.cgroups import Cgroup
from tests.support import eventually
from tests.support.stack import Stack
from tests.workspaces.snapshots.conftest import Client, on_runtimes


def machines(stack):
    return {folder.name for folder in (stack.layout.store / "machines").glob("[!.]*")}


def fill(roost, **wanted):
    pool = roost.api.put("/admin/pools", json=wanted).raise_for_status().json()
    eventually(lambda: pool | {"ready": pool["size"]} in roost.get("/pools")["items"], 120)
    return pool


@on_runtimes("gvisor")
def test_a_spare_serves_one_workspace_is_free_until_then_and_is_replaced(stack, roost, runtime):
    before, shape = machines(stack), {"runtime": runtime, "memory_mib": 256, "disk_gib": 2}
    pool = fill(roost, size=1, **shape)
    try:
        [spare] = machines(stack) - before
        code = f"""
            from billing.models import Interval, Reservation
            print([kind.objects.filter(subject_id="{spare}").count() for kind in (Interval, Reservation)])
        """
        assert stack.python(code).strip() == "[0, 0]"
        assert roost.workspace(runtime, memory_mib=384)["id"] != spare
        first = roost.workspace(runtime, name=f"w{spare[:8]}", env={"A": "1"})
        assert first["id"] == spare
        assert roost.get(f"/workspaces/{spare}/commands")["items"] == []
        assert (
            roost.output(first, "echo $A $ROOST_WORKSPACE_ID $(hostname); touch used") == f"1 {spare} {first['name']}"
        )
        roost.clear()

        fill(roost, size=1, **shape)
        [replacement] = machines(stack) - before
        assert replacement != spare
        Cgroup(stack.layout, replacement).kill()  # whether or not that is noticed in time, a create works
        with ThreadPoolExecutor() as threads:
            racers = list(threads.map(roost.workspace, [runtime] * 2))
        assert [(each["memory_lost"], roost.output(each, "ls")) for each in racers] == [("", "")] * 2
    finally:
        roost.delete(f"/admin/pools/{pool['id']}")
    roost.clear()
    eventually(lambda: machines(stack) == before)


def test_only_admins_set_pools_and_capacity(other_team):
    api = other_team.api
    assert api.put("/admin/pools", json={"size": 1}).status_code == 403
    assert api.put("/admin/hosts/local/capacity", json={"memory_limit_mib": 1}).status_code == 403
    assert api.get("/capacity").json()["items"][0]["free_memory_mib"] > 0


def test_a_full_host_gives_a_retry_time_or_queues_until_a_deadline(roost):
    def limit(memory_mib):
        roost.api.put("/admin/hosts/local/capacity", json={"memory_limit_mib": memory_mib}).raise_for_status()

    sleeper = roost.workspace("gvisor")
    roost.act(sleeper, "suspend")
    holder = roost.workspace("container")
    body = {"runtime": "container", "memory_mib": 256, "labels": roost.labels}
    [host] = roost.get("/capacity")["items"]
    limit(host["memory_limit_mib"] - host["free_memory_mib"])
    try:
        refusal = roost.api.post("/workspaces", json=body)
        assert (refusal.status_code, refusal.json()["code"], refusal.headers["Retry-After"]) == (503, "host_full", "5")
        assert roost.refused(f"/workspaces/{sleeper['id']}/resume") == "host_full"
        assert roost.refused(f"/workspaces/{holder['id']}/fork") == "host_full"
        with ThreadPoolExecutor() as threads:
            patient = threads.submit(roost.post, "/workspaces?queue_s=120", **body)
            began = time.monotonic()
            assert roost.refused("/workspaces?queue_s=1", **body) == "host_full"
            assert time.monotonic() - began >= 1 and not patient.done()
            roost.delete(f"/workspaces/{holder['id']}")
            assert patient.result()["state"] == "running"
    finally:
        limit(None)


@pytest.mark.slow
def test_a_new_installation_has_pools_and_a_shutdown_leaves_no_spare_running():
    with Stack({"ROOST_POOL_SIZE": "1"}) as stack, stack.client() as api:
        roost = Client(api)
        eventually(lambda: [pool["ready"] for pool in roost.get("/pools")["items"]] == [1, 1, 1], 180)
        spares = machines(stack)
        assert roost.post("/workspaces")["id"] in spares
        roost.delete(f"/workspaces/{roost.get('/workspaces')['items'][0]['id']}")
        assert stack.stop() == 0
        assert not any(Cgroup(stack.layout, spare).pids() for spare in spares)
        assert not stack.layout.sockets.exists()


@pytest.mark.parametrize("runtime", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])  # these save memory
def test_a_seed_has_nothing_of_the_workspace_that_it_was_saved_from(stack, roost, runtime):
    def seeds():
        return set(stack.layout.image("").glob("*/seed-*"))

    before, shape = seeds(), {"runtime": runtime, "max_processes": 777}
    roost.workspace(**shape)
    assert seeds() == before
    secret = f"secret{roost.labels['test']}"
    roost.output(roost.workspace(**shape, name=secret, env={"A": secret}), "echo $A >note")
    [seed] = seeds() - before
    saved_memory = seed / ("memory.img" if runtime == "microvm" else "pages.img")
    assert secret.encode() not in saved_memory.read_bytes()
    assert roost.output(roost.workspace(**shape), "ls; echo $A; grep -c secret /etc/hosts; true") == "0"

    roost.clear()
    with loop.held(saved_memory) as device:  # which keeps its pages cached for the next guest
        assert bool(device) == (runtime == "microvm")

    os.truncate(saved_memory, 0)
    assert roost.workspace(**shape)["memory_lost"] == ""
    assert not seed.exists()
