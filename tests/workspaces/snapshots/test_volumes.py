from tests.support import eventually
from tests.workspaces.snapshots.conftest import on_runtimes


@on_runtimes("container")
def test_a_volume_in_use_is_copied_with_its_unsynced_writes_and_goes_back(roost, runtime):
    volume = roost.volume()
    path = f"/volumes/{volume['id']}"
    workspace = roost.workspace(runtime, volumes=[{"volume": volume["id"]}])
    roost.output(workspace, "echo old >/data/note")
    snapshot = roost.post(f"{path}/snapshots", name="old")
    roost.output(workspace, "echo new >/data/note")

    copy = roost.volume(snapshot=snapshot["id"], size_gib=2)
    assert copy["family"] == roost.get(path)["family"]
    reader = roost.workspace(runtime, volumes=[{"volume": copy["id"]}])
    note, size_mib = roost.output(reader, "cat /data/note; df -m --output=size /data | tail -1").split()
    assert note == "old" and int(size_mib) > 1800
    other_family = "gvisor" if runtime == "microvm" else "microvm"
    assert roost.refused("/volumes", snapshot=snapshot["id"], runtime=other_family) == "volume_family"

    assert roost.refused(f"{path}/restore", snapshot="old") == "volume_in_use"
    roost.act(workspace, "stop")
    assert roost.post(f"{path}/restore", snapshot="old")["state"] == "ready"
    roost.act(workspace, "start")
    assert roost.output(workspace, "cat /data/note") == "old"


def test_a_schedule_keeps_its_latest_and_leaves_other_snapshots_alone(stack, api, other_team):
    roost = other_team
    volume = roost.volume(snapshot_schedule={"every_s": 3600, "keep": 1})
    path = f"/volumes/{volume['id']}"

    def ready():
        return {item["id"] for item in roost.get(f"{path}/snapshots")["items"] if item["state"] == "ready"}

    def next_turn():
        roost.api.patch(path, json={"snapshot_schedule": volume["snapshot_schedule"]}).raise_for_status()

    [first] = eventually(ready)
    manual = roost.post(f"{path}/snapshots")["id"]
    next_turn()
    eventually(lambda: not stack.layout.snapshot(first).exists())
    kept = ready()
    assert len(kept) == 2 and manual in kept

    api.patch(f"/admin/teams/{roost.team.team_id}/limits", json={"snapshots": 2}).raise_for_status()
    next_turn()
    assert "limit on snapshots" in eventually(lambda: roost.get(path)["schedule_error"])
    assert roost.api.patch(path, json={"snapshot_schedule": None}).json()["next_snapshot_at"] is None
    roost.delete(path)
    assert {item["id"] for item in roost.get("/snapshots")["items"]} == kept
