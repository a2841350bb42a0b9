"""A part of Roost stalls or dies during a step, and the guest, the build or the restore goes on."""

import threading
import time
from contextlib import ExitStack

import pytest

from tests.roost.recovery import host
from tests.roost.recovery.test_crashes import ask, shown, start_job
from tests.support import eventually, run, temporary_workspace
from tests.support.api import ok


def is_waiting(api, workspace):
    events = ok(api.get(f"/workspaces/{workspace['id']}/events"))["items"]
    return any(event["kind"] == "waiting" for event in events)


def test_a_stalled_proxy_ends_no_guest(stack, api, runtime):
    with ExitStack() as made:
        renamed, changed, woken = workspaces = [
            made.enter_context(temporary_workspace(api, runtime=runtime, memory_mib=256, network={"mode": mode}))
            for mode in ("none", "public", "none")
        ]
        jobs = [start_job(api, workspace) for workspace in workspaces]
        ask(api, woken, "suspend")
        with host.paused(stack.pid("egress")):
            ok(api.patch(f"/workspaces/{renamed['id']}?wait=false", json={"name": "renamed"}))
            ok(api.patch(f"/workspaces/{changed['id']}?wait=false", json={"env": {"NEW": "value"}}))
            ask(api, woken, "resume", wait=False)
            eventually(lambda: all(is_waiting(api, workspace) for workspace in workspaces), 60)
            assert [shown(api, workspace)["state"] for workspace in workspaces] == ["running", "running", "resuming"]
        eventually(lambda: run(api, renamed, "hostname")["stdout"] == "renamed\n")
        eventually(lambda: run(api, changed, "echo $NEW")["stdout"] == "value\n")
        assert all(runs() for runs in jobs)


@pytest.mark.slow
def test_a_stop_waits_for_a_stalled_relay_and_a_change_is_not_dropped(stack, api):
    with temporary_workspace(api, runtime="microvm") as stopped, temporary_workspace(api) as changed:
        run(api, stopped, "echo kept >unsynced")
        with host.paused(stack.pid("relay")):
            ask(api, stopped, "stop", wait=False)
            ok(api.patch(f"/workspaces/{changed['id']}?wait=false", json={"env": {"NEW": "value"}}))
            eventually(lambda: is_waiting(api, stopped) and is_waiting(api, changed), 150)
        eventually(lambda: shown(api, stopped)["state"] == "stopped", 120)
        ask(api, stopped, "start")
        assert run(api, stopped, "cat unsynced")["stdout"] == "kept\n"
        eventually(lambda: run(api, changed, "echo $NEW")["stdout"] == "value\n")


@pytest.mark.parametrize("victim", ["relay", "egress"])
def test_a_build_goes_on_after_a_kill(stack, api, victim):
    """The step fails if the proxy has gone when it ends, as a download would. The proxy answers 403 for this host."""
    step = f"echo be''gun {victim}; sleep 3; curl -sS --max-time 5 http://refused.test"
    body = {"name": victim, "runtime": "gvisor", "dockerfile": f"FROM base\nRUN {step}"}
    body["network"] = {"mode": "allowlist", "allow": ["allowed.test"]}
    route = f"/image-builds/{ok(api.post('/images?wait=false', json=body))['id']}"
    eventually(lambda: "begun" in ok(api.get(f"{route}/log"))["text"], 120)
    assert host.kill(stack, victim)
    eventually(lambda: ok(api.get(route))["state"] not in ("queued", "running"), 120)
    log = ok(api.get(f"{route}/log"))["text"]
    assert ok(api.get(route))["state"] == "ready" and "Interrupted" in log, log
    api.delete(f"/images/{victim}")


def test_a_restore_keeps_its_processes_if_the_worker_dies_as_the_memory_is_spent(stack, api):
    with temporary_workspace(api, runtime="gvisor", memory_mib=256) as workspace:
        job_runs = start_job(api, workspace)
        ask(api, workspace, "suspend")
        seal, worker = stack.layout.machine(workspace["id"]) / "memory.json", stack.pid("worker")

        def kill_once_unsealed():
            deadline = time.monotonic() + 60
            while seal.exists() and time.monotonic() < deadline:
                time.sleep(0.0005)
            host.kill(stack, "worker")

        (killer := threading.Thread(target=kill_once_unsealed)).start()
        assert ask(api, workspace, "resume")["memory_lost"] == ""
        killer.join()
        assert job_runs() and stack.pid("worker") != worker
