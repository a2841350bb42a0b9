import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually
from tests.workspaces.snapshots.conftest import on_runtimes

IDENTITY = "date +%s.%N; head -c16 /dev/urandom | od -An -tx8; echo $ROOST_WORKSPACE_ID; hostname"


@on_runtimes("gvisor", "microvm", "container")
def test_children_have_the_latest_files_and_processes_and_are_their_own(roost, runtime):
    volume = roost.volume()
    parent = roost.workspace(runtime, env={"A": "parent", "B": "parent"}, volumes=[{"volume": volume["id"]}])
    roost.shell(parent, "X=5; echo unsynced | tee note >/data/note")
    children = roost.act(parent, "fork", count=2, env={"B": "child"})["items"]
    assert {(child["state"], child["parent_id"]) for child in children} == {("running", parent["id"])}

    assert roost.shell(parent, "echo $X; echo later | tee note >/data/note") == "5"
    for child in children:
        assert roost.output(child, "cat note /data/note; echo $A $B") == "unsynced\nunsynced\nparent child"
        assert roost.shell(child, "echo $X") == ("" if runtime == "container" else "5")
        assert ("Disk only" in child["memory_lost"]) == (runtime == "container")
        roost.output(child, f"echo {child['id']} | tee note >/data/note")
    assert roost.output(parent, "cat note /data/note") == "later\nlater"

    roost.delete(f"/workspaces/{parent['id']}")
    roost.delete(f"/volumes/{volume['id']}")
    kept, dropped = children
    roost.act(kept, "suspend")
    assert roost.output(kept, "cat note /data/note").split() == [kept["id"]] * 2
    roost.delete(f"/workspaces/{dropped['id']}")
    assert roost.api.get(f"/volumes/{dropped['volumes'][0]['volume']}").status_code == 404
    assert not roost.get(f"/snapshots?label=test={roost.labels['test']}")["items"]


@on_runtimes("gvisor")
def test_eight_clones_differ_in_randomness_and_identity_and_know_the_time(roost, runtime):
    parent = roost.workspace(runtime)
    roost.act(parent, "suspend")
    time.sleep(2)  # so that a stale clock would show
    children = roost.act(parent, "fork", count=8, name=parent["name"])["items"]

    def identity(child):
        before = time.time()
        now, *rest = roost.output(child, IDENTITY).splitlines()
        assert before - 1 < float(now) < time.time() + 1
        return rest

    randomness, ids, hostnames = zip(*map(identity, children), strict=True)
    assert len(set(randomness)) == 8
    assert list(ids) == [child["id"] for child in children]
    assert list(hostnames) == [f"{parent['name']}-{number}" for number in range(1, 9)]
    assert roost.get(f"/workspaces/{parent['id']}")["state"] == "suspended"


def test_a_read_only_volume_is_shared_and_a_detached_copy_is_kept(roost):
    shared, own = roost.volume(), roost.volume()
    mounts = [{"volume": shared["id"], "path": "/a", "read_only": True}, {"volume": own["id"], "path": "/b"}]
    [child] = roost.act(roost.workspace("container", volumes=mounts), "fork")["items"]
    reader, copy = child["volumes"]
    assert (reader["volume"], reader["deletes_volume"]) == (shared["id"], False)
    assert copy["volume"] != own["id"] and copy["deletes_volume"]
    roost.delete(f"/workspaces/{child['id']}/volumes/{copy['volume']}?restart=true")
    roost.delete(f"/workspaces/{child['id']}")
    assert {roost.get(f"/volumes/{each['volume']}")["state"] for each in (reader, copy)} == {"ready"}


def test_a_parent_that_is_deleted_at_once_still_gives_its_children_everything(roost):
    parent = roost.workspace("gvisor")
    roost.shell(parent, "X=5")
    children = roost.act(parent, "fork?wait=false", count=2)["items"]
    roost.delete(f"/workspaces/{parent['id']}")
    assert [roost.shell(child, "echo $X") for child in children] == ["5", "5"]


def test_a_command_that_runs_through_a_fork_ends_once_in_the_parent(roost):
    parent = roost.workspace("gvisor")
    with ThreadPoolExecutor() as threads:
        result = threads.submit(roost.output, parent, "echo once >>log; until [ -e go ]; do sleep 0.1; done; cat log")
        eventually(lambda: roost.output(parent, "ls"))
        roost.act(parent, "fork")
        roost.output(parent, "touch go")
        assert result.result() == "once"


def test_a_retried_fork_makes_no_more_children(roost):
    path, key = f"/workspaces/{roost.workspace('container')['id']}/fork", {"Idempotency-Key": roost.labels["test"]}
    first, again, other = (roost.api.post(path, json={"count": count}, headers=key).json() for count in (2, 2, 3))
    assert [child["id"] for child in first["items"]] == [child["id"] for child in again["items"]]
    assert other["code"] == "idempotency_conflict"


def test_a_retried_fork_deletes_no_child_because_another_has_failed_since(stack, roost):
    path, key = f"/workspaces/{roost.workspace('container')['id']}/fork", {"Idempotency-Key": roost.labels["test"]}
    sound, broken = roost.api.post(path, json={"count": 2}, headers=key).json()["items"]
    roost.output(sound, "echo work >note")
    roost.act(broken, "stop")
    shutil.rmtree(stack.layout.machine(broken["id"]))
    assert roost.refused(f"/workspaces/{broken['id']}/start") == "workspace_failed"

    assert roost.api.post(path, json={"count": 2}, headers=key).json()["code"] == "workspace_failed"
    assert roost.output(sound, "cat note") == "work"


def test_a_child_resolves_its_own_name_and_keeps_the_lines_that_its_parent_added(roost):
    parent = roost.workspace("gvisor", name=f"a-long-name-{roost.labels['test']}")
    roost.output(parent, "echo 192.0.2.7 added | sudo tee -a /etc/hosts")
    [child] = roost.act(parent, "fork", name=f"c{roost.labels['test']}")["items"]
    [grandchild] = roost.act(child, "fork")["items"]
    for each in (child, grandchild):
        found = roost.output(each, f"getent hosts $(hostname) added {parent['name']}; true").split()
        assert found == ["127.0.1.1", each["name"], "192.0.2.7", "added"]


def test_quota_takes_all_of_a_fork_or_none_and_one_racer_gets_the_last_slot(api, other_team):
    roost = other_team
    api.patch(f"/admin/teams/{roost.team.team_id}/limits", json={"running_workspaces": 2}).raise_for_status()
    sleeper = roost.workspace("container")
    roost.act(sleeper, "suspend")
    fork = f"/workspaces/{roost.workspace('container')['id']}/fork"
    assert roost.refused(fork, count=2) == "quota_exceeded"
    assert len(roost.get("/workspaces")["items"]) == 2

    create = ("/workspaces", {"runtime": "container", "labels": roost.labels})
    requests = [(f"/workspaces/{sleeper['id']}/resume", {}), *[(fork, {})] * 10, *[create] * 9]
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(lambda request: roost.api.post(request[0], json=request[1]), requests))
    assert sorted(reply.json().get("code", "won") for reply in replies) == ["quota_exceeded"] * 19 + ["won"]


@on_runtimes()
@pytest.mark.timeout(900)
def test_twenty_generations_work_and_leave_nothing_behind(stack, roost, runtime):
    def files():
        return {path for kind in ("machines", "snapshots", "volumes") for path in (stack.layout.store / kind).iterdir()}

    roost.delete(f"/workspaces/{roost.workspace(runtime)['id']}")  # the image and the template are caches
    files_before, used_before = files(), shutil.disk_usage(stack.layout.store).used
    current = roost.workspace(runtime, volumes=[{"volume": roost.volume()["id"]}])
    for generation in range(20):
        roost.shell(current, f"X=$X.; echo {generation} | tee -a log >>/data/log; head -c 4M /dev/urandom >>bulk")
        if generation % 5 == 0:
            roost.act(current, "snapshots")
        parent, [current] = current, roost.act(current, "fork")["items"]
        roost.delete(f"/workspaces/{parent['id']}")
    assert roost.output(current, "cat log /data/log").split() == [str(number) for number in range(20)] * 2
    assert roost.shell(current, "echo $X") == ("" if runtime == "container" else "." * 20)
    assert shutil.disk_usage(stack.layout.store).used > used_before + 80 * 2**20

    roost.clear()
    eventually(lambda: files() == files_before)
    eventually(lambda: shutil.disk_usage(stack.layout.store).used < used_before + 8 * 2**20, 60)
