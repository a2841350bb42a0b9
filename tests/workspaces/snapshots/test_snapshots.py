import os
import shutil
import signal

import pytest

from machines.cgroups import Cgroup
from tests.support import eventually
from tests.workspaces.snapshots.conftest import on_runtimes


@on_runtimes("gvisor", "container")
def test_a_restore_undoes_a_mistake_and_a_new_workspace_starts_from_the_same_moment(roost, runtime):
    has_memory = runtime != "container"
    workspace = roost.workspace(runtime, env={"A": "1"}, volumes=[{"volume": roost.volume()["id"]}])
    roost.shell(workspace, "X=5; echo good | tee note >/data/note")
    snapshot = roost.act(workspace, "snapshots", name="good")
    assert (snapshot["state"], snapshot["memory"]) == ("ready", has_memory)
    assert ("Disk only" in snapshot["reason"]) != has_memory
    assert roost.shell(workspace, "echo $X; X=6; rm note /data/note") == "5"

    restored = roost.act(workspace, "restore", snapshot="good")
    assert (restored["state"], bool(restored["memory_lost"])) == ("running", not has_memory)
    fresh = roost.workspace(snapshot=snapshot["id"])
    roost.delete(f"/snapshots/{snapshot['id']}")
    for each in (workspace, fresh):
        assert roost.output(each, "cat note /data/note; echo $A $ROOST_WORKSPACE_ID") == f"good\ngood\n1 {each['id']}"
        assert roost.shell(each, "echo $X") == ("5" if has_memory else "")


@on_runtimes()
def test_volumes_that_are_kept_cost_the_processes_and_no_file(roost, runtime):
    workspace = roost.workspace(runtime, volumes=[{"volume": roost.volume()["id"]}])
    roost.shell(workspace, "X=5; echo old >note")
    snapshot = roost.act(workspace, "snapshots")
    roost.output(workspace, "echo new | tee note >/data/note")
    restored = roost.act(workspace, "restore", snapshot=snapshot["id"], volumes="keep")
    assert ("Disk only" if runtime == "container" else "The volume at /data") in restored["memory_lost"]
    assert roost.shell(workspace, "cat note /data/note; echo $X").split() == ["old", "new"]


def test_sleeping_workspaces_are_not_woken_and_snapshots_outlive_them(roost):
    workspace = roost.workspace("gvisor")
    roost.shell(workspace, "X=5; echo kept >note")
    taken = {"asked": roost.act(workspace, "snapshots", memory=False)}
    for action, state in (("suspend", "suspended"), ("stop", "stopped")):
        roost.act(workspace, action)
        taken[state] = roost.act(workspace, "snapshots")
        assert roost.get(f"/workspaces/{workspace['id']}")["state"] == state
    assert [snapshot["memory"] for snapshot in taken.values()] == [False, True, False]
    roost.delete(f"/workspaces/{workspace['id']}")

    assert roost.shell(roost.workspace(snapshot=taken["suspended"]["id"]), "echo $X") == "5"
    larger = roost.workspace(snapshot=taken["suspended"]["id"], memory_mib=512)
    assert "memory_mib" in larger["memory_lost"]
    for each in (larger, roost.workspace(snapshot=taken["asked"]["id"])):
        assert roost.shell(each, "cat note; echo $X") == "kept"


def test_a_deleted_open_file_makes_a_gvisor_snapshot_disk_only_and_harms_nothing(roost):
    workspace = roost.workspace("gvisor")
    roost.shell(workspace, "echo kept >f; exec 7<f; rm f")
    snapshot = roost.act(workspace, "snapshots")
    assert not snapshot["memory"] and "deleted file" in snapshot["reason"]
    assert roost.shell(workspace, "cat <&7") == "kept"


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["gvisor", "microvm"])
def test_thirty_restores_work_and_damaged_memory_costs_no_file(stack, roost, runtime):
    workspace = roost.workspace(runtime)
    roost.shell(workspace, "X=5; echo kept >note")
    snapshot = roost.act(workspace, "snapshots")
    for _ in range(30):
        roost.act(workspace, "restore", snapshot=snapshot["id"])
        assert roost.shell(workspace, "echo $X; X=6; cat note; rm note") == "5\nkept"
    os.truncate(stack.layout.snapshot(snapshot["id"]) / ("memory.img" if runtime == "microvm" else "pages.img"), 4096)
    lost = roost.act(workspace, "restore", snapshot=snapshot["id"])["memory_lost"]
    assert ("truncated" if runtime == "microvm" else "damaged") in lost
    assert roost.output(workspace, "cat note") == "kept"


@on_runtimes()
def test_a_worker_that_dies_while_the_guest_is_paused_loses_nothing(stack, roost, runtime):
    workspace = roost.workspace(runtime)
    roost.shell(workspace, "X=5; head -c 64M /dev/urandom | tee bulk >/dev/shm/bulk")
    snapshot = roost.act(workspace, "snapshots?wait=false")
    marker, folder = stack.layout.snapshot(f".{snapshot['id']}.pausing"), stack.layout.snapshot(snapshot["id"])
    eventually(lambda: marker.exists() or folder.exists())
    os.kill(stack.pid("worker"), signal.SIGKILL)
    eventually(lambda: roost.get(f"/snapshots/{snapshot['id']}")["state"] == "ready", 120)
    assert roost.shell(workspace, "echo $X") == "5"
    assert roost.output(roost.workspace(snapshot=snapshot["id"]), "md5sum bulk") == roost.output(
        workspace, "md5sum bulk"
    )


def test_a_snapshot_that_was_cut_short_does_not_wake_a_workspace_that_is_suspended_by_now(stack, roost):
    workspace = roost.workspace("gvisor")
    roost.act(workspace, "suspend")
    os.kill(worker := stack.pid("worker"), signal.SIGSTOP)
    try:
        snapshot = roost.post(f"/workspaces/{workspace['id']}/snapshots?wait=false", [201, 202])
        stack.layout.snapshot(f".{snapshot['id']}.pausing").touch()
    finally:
        os.kill(worker, signal.SIGCONT)
    eventually(lambda: roost.get(f"/snapshots/{snapshot['id']}")["state"] == "ready")
    assert roost.get(f"/snapshots/{snapshot['id']}")["memory"]
    assert not Cgroup(stack.layout, workspace["id"]).pids()


def test_snapshots_count_toward_quota_and_the_bill_until_deleted(stack, api, other_team):
    roost = other_team
    api.patch(f"/admin/teams/{roost.team.team_id}/limits", json={"snapshots": 1}).raise_for_status()
    workspace = roost.workspace("container")
    first = roost.act(workspace, "snapshots")
    assert roost.refused(f"/workspaces/{workspace['id']}/snapshots") == "quota_exceeded"
    roost.act(workspace, "fork")  # which takes no snapshot of the team's
    roost.delete(f"/snapshots/{first['id']}")
    assert not stack.layout.snapshot(first["id"]).exists()
    second = roost.act(workspace, "snapshots")
    intervals = stack.python(f"""
        from billing.models import Interval
        for row in Interval.objects.filter(team="{roost.team.team_id}", kind="snapshot").order_by("id"):
            print(row.subject_id, row.storage_gib, bool(row.ended_at))
    """)
    assert intervals.splitlines() == [f"{first['id']} 1 True", f"{second['id']} 1 False"]
    assert 100 * 2**20 < second["size_bytes"] < 2**30

    theirs = f"/snapshots/{second['id']}"
    replies = api.get(theirs), api.delete(theirs), api.post("/workspaces", json={"snapshot": second["id"]})
    assert [reply.status_code for reply in replies] == [404] * 3


def test_bad_requests_are_refused_with_their_cause(roost):
    workspace, twin, volume = roost.workspace("container"), roost.workspace("gvisor"), roost.volume()
    path, name = f"/workspaces/{workspace['id']}", roost.labels["test"]
    own, other = (roost.act(each, "snapshots", name=name)["id"] for each in (workspace, twin))
    of_volume = roost.post(f"/volumes/{volume['id']}/snapshots")["id"]
    for code, where, body in [
        ("name_taken", f"{path}/snapshots", {"name": name.upper()}),
        ("not_found", f"{path}/restore", {"snapshot": "none"}),
        ("wrong_snapshot", f"{path}/restore", {"snapshot": other}),
        ("wrong_snapshot", f"{path}/restore", {"snapshot": of_volume}),
        ("wrong_snapshot", "/volumes", {"snapshot": own}),
        ("wrong_snapshot", "/workspaces", {"snapshot": own, "runtime": "gvisor"}),
        ("wrong_snapshot", "/workspaces", {"snapshot": own, "image": "code"}),
        ("impossible_size", "/workspaces", {"snapshot": own, "disk_gib": 1}),
        ("ambiguous_name", "/workspaces", {"snapshot": name}),
        ("name_taken", f"{path}/fork", {"name": twin["name"]}),
        ("invalid_request", f"{path}/fork", {"count": 0}),
        ("invalid_request", f"{path}/fork", {"count": 65}),
    ]:
        assert roost.refused(where, **body) == code, body
    assert len(roost.get(f"/workspaces?label=test={name}")["items"]) == 2
    assert [item["id"] for item in roost.get(f"{path}/snapshots")["items"]] == [own]


@pytest.mark.parametrize("cause", ["lost its files", "out of reach"])
def test_a_restore_from_a_snapshot_whose_files_cannot_be_had_keeps_the_disk(stack, roost, cause):
    workspace = roost.workspace("container")
    snapshot = roost.act(workspace, "snapshots")
    roost.output(workspace, "echo kept >note")
    shutil.rmtree(stack.layout.snapshot(snapshot["id"]))
    if cause == "out of reach":  # it is then looked for in the archive, and on other hosts
        stack.python(f"""
            from workspaces.models import Copy
            Copy.objects.filter(path="snapshots/{snapshot["id"]}").update(in_archive=True)
        """)
    refusal = roost.post(f"/workspaces/{workspace['id']}/restore", [503], snapshot=snapshot["id"])
    assert cause in refusal["message"]
    roost.act(workspace, "start")
    assert roost.output(workspace, "cat note") == "kept"
