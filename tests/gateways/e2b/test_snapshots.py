from e2b import Sandbox


def test_forks_have_their_parents_files_and_processes_and_go_their_own_way(create):
    parent = create()
    parent.files.write("state", "before")
    process = parent.commands.run("sleep 600", background=True, timeout=0)
    first, second = parent.fork(count=2, timeout=900)
    first.files.write("state", "changed")
    assert [each.files.read("state") for each in (parent, first, second)] == ["before", "changed", "before"]
    assert [each.pid for each in second.commands.list()] == [process.pid]
    assert second.get_info().end_at > parent.get_info().end_at


def test_a_snapshot_is_a_template_that_outlasts_its_sandbox(create):
    source = create()
    source.files.write("state", "saved")
    snapshot = source.create_snapshot(name="checkpoint")
    source.kill()
    assert Sandbox.list_snapshots(sandbox_id=source.sandbox_id).next_items() == [snapshot]
    assert create("checkpoint").files.read("state") == "saved"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id) and not Sandbox.delete_snapshot(snapshot.snapshot_id)
