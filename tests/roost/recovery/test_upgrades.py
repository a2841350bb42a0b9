import hashlib
import json
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from roost.host.programs import CODE
from tests.roost.recovery import host, ledger
from tests.roost.recovery.test_crashes import ask, shown, start_job
from tests.support import eventually, run, temporary_workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def earlier_code():
    git = ["git", "-c", "safe.directory=*", "-C", CODE]
    commit = subprocess.check_output([*git, "log", "-1", "--format=%H", "--", "tests/roost/recovery/upgrade_from.txt"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        subprocess.run(
            ["tar", "-xC", folder], input=subprocess.check_output([*git, "archive", commit.strip()]), check=True
        )
        yield Path(folder)


@pytest.mark.timeout(1200)  # the earlier commit may need images of its own
def test_a_data_folder_of_an_earlier_commit_opens_with_its_workspaces_alive(earlier_code):
    with host.own_stack(cwd=earlier_code) as stack, stack.client() as api, ExitStack() as made:
        assert stack.env["PYTHONPATH"] == str(earlier_code)
        volume = api.post("/volumes", json={"size_gib": 1}).json()
        workspaces = [
            made.enter_context(temporary_workspace(api, runtime="container")),
            made.enter_context(temporary_workspace(api, runtime="gvisor")),
            made.enter_context(temporary_workspace(api, runtime="microvm", volumes=[{"volume": volume["id"]}])),
        ]
        jobs = [start_job(api, workspace) for workspace in workspaces]
        run(api, workspaces[-1], "echo kept >/data/file")
        assert stack.stop() == 0

        stack.cwd = CODE
        assert stack.start().env["PYTHONPATH"] == str(CODE)
        assert all(runs() for runs in jobs)
        ask(api, workspaces[-1], "stop")
        ask(api, workspaces[-1], "start")
        assert run(api, workspaces[-1], "cat /data/file")["stdout"] == "kept\n"


def test_a_reload_restarts_every_process_and_suspends_nothing(stack, api):
    with temporary_workspace(api) as workspace:
        job_runs, web = start_job(api, workspace), stack.pid("web")
        stack.process.send_signal(signal.SIGUSR2)
        eventually(lambda: stack.output.count("Roost is up") == 2, 180)
        assert stack.pid("web") != web and job_runs()
        assert len(ledger.billed_runs(stack)[workspace["id"]]) == 1


def as_from_another_runsc(folder):
    with (folder / "checkpoint.img").open("r+b") as state:
        state.write(b"another!")


def as_from_another_qemu(folder):
    """Whole and sealed, so that it is QEMU that refuses it: the stream has a version that does not exist."""
    with (folder / "memory.img").open("r+b") as image:
        image.seek(256 * 2**20)
        state = b"QEVM\0\0\0\x63" + image.read()[8:]
        image.seek(256 * 2**20)
        image.write(state)
    saved = json.loads((folder / "saved.json").read_text())
    (folder / "saved.json").write_text(json.dumps(saved | {"seal": hashlib.sha256(state).hexdigest()}))


@pytest.mark.parametrize(("runtime", "alter"), [("gvisor", as_from_another_runsc), ("microvm", as_from_another_qemu)])
def test_memory_that_this_runtime_cannot_load_falls_back_to_the_disks(stack, api, runtime, alter):
    with temporary_workspace(api, runtime=runtime, memory_mib=256) as workspace:
        run(api, workspace, "echo kept >file")
        ask(api, workspace, "suspend")
        alter(stack.layout.machine(workspace["id"]))
        assert run(api, workspace, "cat file")["stdout"] == "kept\n"
        said = shown(api, workspace)["memory_lost"]
        assert "booted from its disks" in said and "damaged" not in said
