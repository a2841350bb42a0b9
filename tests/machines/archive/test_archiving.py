import pytest

from tests.support import eventually, run, temporary_workspace
from tests.support.stack import Stack

WORK = "head -c 9000000 /dev/urandom > ~/big; setsid sleep 999 & sha256sum ~/big"


def ask(api, workspace, action):
    return api.post(f"/workspaces/{workspace['id']}/{action}")


def state(api, workspace):
    return api.get(f"/workspaces/{workspace['id']}").json()["state"]


def archive_object(stack, workspace):
    return stack.data_dir / "archive/workspaces" / workspace["id"]


def round_trip(stack, api, workspace):
    before = run(api, workspace, WORK)["stdout"]
    archived = ask(api, workspace, "archive").json()
    assert archived["state"] == "archived", archived
    eventually(lambda: not stack.layout.machine(workspace["id"]).exists())

    assert run(api, workspace, "sha256sum ~/big")["stdout"] == before
    kept = run(api, workspace, "grep -l ^sleep /proc/[0-9]*/cmdline")["exit_code"] == 0
    lost = api.get(f"/workspaces/{workspace['id']}").json()["memory_lost"]
    if workspace["runtime"] == "container":
        assert (archived["memory"], kept) == ("lost", False)
        assert "could not leave its host" in lost
    else:
        assert (archived["memory"], kept, lost) == ("saved", True, "")


def test_an_archived_workspace_comes_back_on_use(stack, api, make_workspace, runtime):
    workspace = make_workspace(runtime=runtime, memory_mib=256)
    round_trip(stack, api, workspace)
    assert not archive_object(stack, workspace).exists()


def test_a_long_sleeper_is_archived_and_a_delete_removes_its_copy(stack, api, make_workspace):
    workspace, other = make_workspace(archive_after_s=1), make_workspace()
    for each in (other, workspace):
        ask(api, each, "stop")
    eventually(lambda: state(api, workspace) == "archived", 120)
    assert state(api, other) == "stopped"
    assert archive_object(stack, workspace).exists()
    api.delete(f"/workspaces/{workspace['id']}")
    assert not archive_object(stack, workspace).exists()


def test_a_failing_archive_loses_nothing(stack, api, make_workspace):
    workspace = make_workspace()
    run(api, workspace, "echo kept > ~/file")
    folder = archive_object(stack, workspace)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.touch()  # in the way of the archive object
    refused = ask(api, workspace, "archive")
    assert (refused.status_code, refused.json()["code"]) == (503, "archive_failed")
    assert state(api, workspace) == "suspended"

    folder.unlink()
    assert ask(api, workspace, "archive").json()["state"] == "archived"
    aside = folder.rename(folder.with_suffix(".aside"))
    refused = ask(api, workspace, "resume")
    assert (refused.status_code, refused.json()["code"]) == (503, "archive_failed")
    assert state(api, workspace) == "archived"

    aside.rename(folder)
    assert run(api, workspace, "cat ~/file")["stdout"] == "kept\n"


@pytest.mark.slow
def test_archiving_to_s3(s3):
    with (
        Stack(s3 | {"ROOST_ARCHIVE_URL": "s3://roost/installation"}) as stack,
        stack.client() as api,
        temporary_workspace(api, runtime="gvisor") as workspace,
    ):
        round_trip(stack, api, workspace)
        assert not (stack.data_dir / "archive").exists()
