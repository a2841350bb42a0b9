"""What each released version has stored opens in this one. Each is run from git's history, and stores it afresh."""

import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from machines import runtimes
from roost.host.programs import CODE
from tests.roost.recovery import host
from tests.roost.recovery.test_backups import back_up, restore, succeeded
from tests.support import run
from tests.support.stack import Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]  # a release may need guest images of its own

RELEASES = {"format-1": "acdd0e0"}
"""One commit for each released format. A line is never removed."""
JOB = "sleep 3600 >/dev/null 2>&1 & echo $! >pid; echo root >file; echo volume >/data/file"
KEPT = "root\nvolume\n"


def post(api, path, **body):
    return api.post(path, json=body or None).raise_for_status().json()


def with_a_job(api, runtime):
    volume = post(api, "/volumes", size_gib=1)
    workspace = post(api, "/workspaces", runtime=runtime, memory_mib=256, volumes=[{"volume": volume["id"]}])
    assert run(api, workspace, JOB)["exit_code"] == 0
    return workspace


def files(api, workspace):
    return run(api, workspace, "cat file /data/file")["stdout"]


def job_runs(api, workspace):
    return "3600" in run(api, workspace, "cat /proc/$(cat pid)/cmdline")["stdout"]


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def stored(request):
    """The data folder of a release that has been stopped, and a backup that it made."""
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        (code := folder / "code").mkdir()
        source = subprocess.check_output(["git", "-c", "safe.directory=*", "-C", CODE, "archive", request.param])
        subprocess.run(["tar", "-xC", code], input=source, check=True)
        stack = undo.enter_context(host.own_stack(cwd=code))
        assert stack.env["PYTHONPATH"] == str(code)
        with stack.client() as api:
            suspended = {name: with_a_job(api, name) for name in runtimes.NAMES}
            snapshots = {name: post(api, f"/workspaces/{each['id']}/snapshots") for name, each in suspended.items()}
            archived = {name: with_a_job(api, name) for name in runtimes.NAMES}
            for workspace in archived.values():
                post(api, f"/workspaces/{workspace['id']}/archive")
        succeeded(back_up(stack, folder / "backup"))
        assert stack.stop() == 0
        stack.cwd = CODE
        assert stack.start().env["PYTHONPATH"] == str(CODE)
        succeeded(back_up(stack, folder / "later backup"))
        yield SimpleNamespace(stack=stack, folder=folder, suspended=suspended, snapshots=snapshots, archived=archived)


@pytest.fixture(scope="module", params=["backup", "later backup"])
def restored(request, stored):
    """A client of a new data folder, filled from the release's backup or from one made after the upgrade."""
    stack = Stack()
    try:
        succeeded(restore(stack, stored.folder / request.param))
        with stack.start().client(stored.stack.api_key) as api:
            yield api, request.param == "later backup"
    finally:
        stack.close()


def check_snapshot_and_archive(api, stored, runtime, *, has_tools=True):
    """Both hold the processes too, where the runtime can save memory and the release's guest tools are at hand."""
    copy = post(api, "/workspaces", snapshot=stored.snapshots[runtime]["id"])
    for workspace in (copy, stored.archived[runtime]):
        assert files(api, workspace) == KEPT
        assert job_runs(api, workspace) == (has_tools and runtime != "container")
        assert job_runs(api, workspace) or api.get(f"/workspaces/{workspace['id']}").json()["memory_lost"]
        api.delete(f"/workspaces/{workspace['id']}").raise_for_status()


@pytest.mark.parametrize("runtime", runtimes.NAMES)
def test_its_data_folder_opens_with_the_suspended_guests_alive(stored, runtime):
    workspace = stored.suspended[runtime]
    with stored.stack.client() as api:
        assert api.get(f"/workspaces/{workspace['id']}").json()["state"] == "suspended"
        assert job_runs(api, workspace) and files(api, workspace) == KEPT
        post(api, f"/workspaces/{workspace['id']}/suspend")
        assert job_runs(api, workspace)
        post(api, f"/workspaces/{workspace['id']}/stop")
        post(api, f"/workspaces/{workspace['id']}/start")
        assert files(api, workspace) == KEPT
        check_snapshot_and_archive(api, stored, runtime)


@pytest.mark.parametrize("runtime", runtimes.NAMES)
def test_its_backup_restores(stored, restored, runtime):
    """A backup of format 1 holds no guest tools, so the memory in it cannot be loaded."""
    api, has_tools = restored
    assert files(api, stored.suspended[runtime]) == KEPT
    check_snapshot_and_archive(api, stored, runtime, has_tools=has_tools)
