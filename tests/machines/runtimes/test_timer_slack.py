"""An idle gVisor sandbox trades exact timers for the host's CPU, and gets them back when it has work."""

from pathlib import Path

import pytest

from machines.cgroups import Cgroup
from machines.runtimes.gvisor import processes, release_date, timer_slack
from tests.support import eventually
from tests.support.api import ok


@pytest.mark.parametrize("runtime", ["gvisor"], scope="session")
def test_timers_are_late_only_while_its_processes_sleep(stack, new_box):
    box = new_box()

    def slacks_ns():
        kernel = processes.first(Cgroup(stack.layout, box.made["id"]).pids(), processes.is_kernel)
        threads = (thread.name for thread in Path(f"/proc/{kernel}/task").iterdir())
        return {int(Path(f"/proc/{thread}/timerslack_ns").read_text()) for thread in threads}

    mended = release_date("runsc") >= timer_slack.FIXED_IN_RELEASE
    idle = {timer_slack.USUAL_SLACK_NS if mended else timer_slack.IDLE_SLACK_NS}
    ok(box.post("/commands", command="sleep 600"))
    eventually(lambda: slacks_ns() == idle)

    ticker = ok(box.post("/commands", command="python3 -c 'import time\nwhile True: time.sleep(0.001)'"))
    eventually(lambda: slacks_ns() == {timer_slack.USUAL_SLACK_NS})

    ok(box.api.delete(f"{box.url}/commands/{ticker['id']}"))
    eventually(lambda: slacks_ns() == idle)
    box.nap()
    assert box.sh("echo awake") == "awake\n"
    eventually(lambda: slacks_ns() == idle)
