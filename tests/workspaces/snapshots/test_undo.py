"""Undoing restores of real workspaces and volumes."""

import os
import signal

from tests.support import eventually
from tests.workspaces.snapshots.conftest import on_runtimes


@on_runtimes("gvisor", "container")
def test_work_on_a_lent_volume_and_the_processes_come_back_with_the_undo(roost, runtime):
    volume = roost.volume()
    a = roost.workspace(runtime, volumes=[{"volume": volume["id"]}])
    roost.output(a, "echo old | tee note >/data/note")
    snapshot, attachment = roost.act(a, "snapshots"), f"/workspaces/{a['id']}/volumes/{volume['id']}"
    roost.delete(f"{attachment}?restart=true")
    b = roost.workspace(runtime, volumes=[{"volume": volume["id"]}])
    roost.output(b, "echo lent >/data/note")
    roost.delete(f"/workspaces/{b['id']}")
    roost.api.put(attachment, json={"restart": True}).raise_for_status()
    roost.shell(a, "X=5; echo new >note")

    undo_id = roost.act(a, "restore", snapshot=snapshot["id"])["undo_snapshot_id"]
    assert roost.output(a, "cat note /data/note") == "old\nold"
    undo = roost.get(f"/snapshots/{undo_id}")
    assert (undo["state"], undo["undo"], undo["memory"]) == ("ready", True, runtime != "container")
    roost.act(a, "restore", snapshot=undo_id)
    assert roost.shell(a, "cat note /data/note; echo $X").split() == ["new", "lent"] + ["5"] * undo["memory"]


def test_restores_of_an_archived_workspace_and_of_its_volume_are_undone(roost):
    volume = roost.volume()
    path, workspace = f"/volumes/{volume['id']}", roost.workspace("container", volumes=[{"volume": volume["id"]}])
    whole, of_volume = roost.act(workspace, "snapshots"), roost.post(f"{path}/snapshots")
    roost.output(workspace, "echo new | tee note >/data/note")
    roost.act(workspace, "stop")
    undo_id = roost.post(f"{path}/restore", snapshot=of_volume["id"])["undo_snapshot_id"]
    roost.post(f"{path}/restore", snapshot=undo_id)

    roost.act(workspace, "archive")
    undo_id = roost.act(workspace, "restore", snapshot=whole["id"])["undo_snapshot_id"]
    roost.output(workspace, "test ! -e note -a ! -e /data/note")
    roost.act(workspace, "restore", snapshot=undo_id)
    assert roost.output(workspace, "cat note /data/note") == "new\nnew"


def test_a_restore_whose_undo_cannot_be_written_replaces_nothing(stack, roost, tmp_path):
    workspace = roost.workspace("container")
    path, snapshot = f"/workspaces/{workspace['id']}", roost.act(workspace, "snapshots")
    roost.api.patch(path, json={"memory_mib": 320, "restart": True}).raise_for_status()
    roost.output(workspace, "echo kept >note")
    os.kill(worker := stack.pid("worker"), signal.SIGSTOP)
    try:
        undo_id = roost.act(workspace, "restore?wait=false", snapshot=snapshot["id"])["undo_snapshot_id"]
        (obstacle := stack.layout.snapshot(undo_id)).symlink_to(tmp_path)  # `rmtree` refuses a link
    finally:
        os.kill(worker, signal.SIGCONT)
    failed = eventually(lambda: (found := roost.get(path))["state"] == "failed" and found)
    obstacle.unlink()
    assert "could not be kept" in failed["reason"]
    assert (failed["memory_mib"], failed["undo_snapshot_id"]) == (320, None)

    undo_id = roost.act(workspace, "restore", snapshot=snapshot["id"])["undo_snapshot_id"]  # of a failed workspace
    assert roost.act(workspace, "restore", snapshot=undo_id)["memory_mib"] == 320
    assert roost.output(workspace, "cat note") == "kept"


@on_runtimes()
def test_a_worker_that_dies_during_a_restore_still_leaves_a_whole_undo(stack, roost, runtime):
    workspace = roost.workspace(runtime)
    snapshot = roost.act(workspace, "snapshots")
    roost.output(workspace, "echo kept >note")
    undo_id = roost.act(workspace, "restore?wait=false", snapshot=snapshot["id"])["undo_snapshot_id"]
    eventually(stack.layout.snapshot(undo_id).exists)
    os.kill(stack.pid("worker"), signal.SIGKILL)
    roost.output(workspace, "test ! -e note")
    roost.act(workspace, "restore", snapshot=undo_id)
    assert roost.output(workspace, "cat note") == "kept"
