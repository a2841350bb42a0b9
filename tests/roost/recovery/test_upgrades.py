"""A reload with new code, and saved memory that a newer runtime cannot load."""

import hashlib
import json
import signal

import pytest

from tests.roost.recovery import ledger
from tests.roost.recovery.test_crashes import ask, shown, start_job
from tests.support import eventually, run, temporary_workspace

pytestmark = pytest.mark.slow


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
