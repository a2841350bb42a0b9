"""The lifecycle through REST, against a real stack."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually, run


def states(api, workspace):
    events = api.get(f"/workspaces/{workspace['id']}/events").json()["items"]
    return [event["state"] for event in reversed(events) if event["kind"] == "state"]


def state(api, workspace):
    return api.get(f"/workspaces/{workspace['id']}").json()["state"]


def test_each_action_answers_with_the_settled_workspace(api, make_workspace, runtime):
    workspace = make_workspace(runtime=runtime)
    assert (workspace["state"], workspace["runtime"], workspace["idle_timeout_s"]) == ("running", runtime, 900)

    actions = {"suspend": "suspended", "resume": "running", "stop": "stopped", "start": "running"}
    for action, expected in actions.items():
        for _ in range(2):  # asking again changes nothing
            assert api.post(f"/workspaces/{workspace['id']}/{action}").json()["state"] == expected

    assert " ".join(states(api, workspace)) == (
        "starting running suspending suspended resuming running stopping stopped starting running"
    )


def test_a_deleted_workspace_is_gone_with_its_disk_and_frees_its_name(stack, api, make_workspace):
    workspace = make_workspace(name="Short-lived")
    assert api.get("/workspaces/short-LIVED").json()["id"] == workspace["id"]
    assert stack.layout.machine(workspace["id"]).exists()

    assert api.delete(f"/workspaces/{workspace['id']}").status_code == 204

    assert api.get(f"/workspaces/{workspace['id']}").status_code == 404
    assert not stack.layout.machine(workspace["id"]).exists()
    assert make_workspace(name="Short-lived")["id"] != workspace["id"]


def test_the_default_runtime_is_never_a_container(api):
    runtimes = api.get("/runtimes").json()["items"]
    [default] = [each for each in runtimes if each["default"]]
    on_kvm = any(each["isolation"] == "kvm" for each in runtimes)
    assert default["isolation"] == ("kvm" if on_kvm else "gvisor")

    workspace = api.post("/workspaces").json()
    api.delete(f"/workspaces/{workspace['id']}")
    assert workspace["isolation"] == default["isolation"]


def test_a_stopped_workspace_refuses_what_needs_memory(api, make_workspace):
    path = f"/workspaces/{make_workspace()['id']}"
    api.post(f"{path}/stop")

    for action in ("suspend", "resume"):
        refusal = api.post(f"{path}/{action}")
        assert (refusal.status_code, refusal.json()["code"]) == (409, "illegal_state")
    assert api.post(f"{path}/exec", json={"command": "true"}).json()["code"] == "not_running"
    assert api.get(path).json()["state"] == "stopped"


def test_use_wakes_a_workspace_even_in_the_middle_of_a_suspend(api, make_workspace, runtime):
    workspace = make_workspace(runtime=runtime)
    for round_number in range(3):
        assert api.post(f"/workspaces/{workspace['id']}/suspend?wait=false").json()["state"] == "suspending"
        assert run(api, workspace, f"echo {round_number} >>log; wc -l <log")["stdout"] == f"{round_number + 1}\n"


def test_a_retried_create_makes_one_workspace(api):
    def create(**body):
        return api.post("/workspaces", json={"runtime": "container", **body}, headers={"Idempotency-Key": "try-1"})

    with ThreadPoolExecutor(4) as threads:
        replies = [future.result() for future in [threads.submit(create) for _ in range(4)]]
    other = create(cpu=2)
    [made] = {reply.json()["id"] for reply in replies}
    api.delete(f"/workspaces/{made}")

    assert {reply.status_code for reply in replies} == {201}
    assert (other.status_code, other.json()["code"]) == (409, "idempotency_conflict")


@pytest.mark.parametrize("rounds", [5, pytest.param(50, marks=pytest.mark.slow)])
def test_a_resume_never_undoes_a_delete(stack, new_team, make_workspace, rounds):
    api, delays = new_team().api, random.Random(1)
    for _ in range(rounds):
        workspace = make_workspace(api, runtime="gvisor")
        path = f"/workspaces/{workspace['id']}"
        api.post(f"{path}/suspend")
        api.post(f"{path}/resume?wait=false")
        time.sleep(delays.uniform(0, 0.1))
        assert api.delete(path).status_code == 204
        assert not stack.layout.machine(workspace["id"]).exists()
        assert not stack.layout.endpoint(workspace["id"]).exists()

    left = stack.python(f"""
        from billing import quota
        from billing.models import Interval
        team = {api.get("/me").json()["team"]["id"]!r}
        print(sum(quota.in_use(team).values()), Interval.objects.filter(team=team, ended_at=None).count())
    """)
    assert left.split() == ["0", "0"]


def test_delete_is_accepted_while_it_starts(stack, api):
    workspace = api.post("/workspaces?wait=false", json={"runtime": "gvisor"}).json()
    assert workspace["state"] == "starting"
    assert api.delete(f"/workspaces/{workspace['id']}").status_code == 204
    assert not stack.layout.machine(workspace["id"]).exists()


def test_only_idle_workspaces_suspend(api, make_workspace):
    silent, busy, leased, polled = (make_workspace(idle_timeout_s=0) for _ in range(4))
    run(api, busy, "setsid sh -c 'while [ ! -e done ]; do :; done' >/dev/null 2>&1 &")
    lease = api.post(f"/workspaces/{leased['id']}/leases", json={"reason": "nightly run"}).json()
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(run, api, silent, "mkfifo go; cat go")
        eventually(lambda: "mkfifo" in str(api.get(f"/workspaces/{silent['id']}").json()["awake_because"]))
        for workspace in (silent, busy, leased, polled):
            api.patch(f"/workspaces/{workspace['id']}", json={"idle_timeout_s": 3})

        eventually(lambda: state(api, polled) == "suspended")
        time.sleep(3)
        reasons = [api.get(f"/workspaces/{each['id']}").json()["awake_because"] for each in (busy, leased)]
        run(api, silent, "echo finished >go")
        assert waiter.result()["stdout"] == "finished\n"

    assert "CPU" in str(reasons[0]) and reasons[1] == ["lease: nightly run"]
    assert all("suspended" not in states(api, workspace) for workspace in (silent, busy, leased))
    assert api.get(f"/workspaces/{polled['id']}").json()["reason"] == "Idle for 3 s."
    run(api, busy, "touch done")
    api.delete(f"/workspaces/{leased['id']}/leases/{lease['id']}")
    eventually(lambda: {state(api, workspace) for workspace in (silent, busy, leased)} == {"suspended"}, 60)


@pytest.mark.parametrize(("on_expiry", "outcome"), [("stop", "stopped"), ("suspend", "suspended"), ("delete", None)])
def test_a_lifetime_ends_even_a_busy_workspace(api, make_workspace, on_expiry, outcome):
    workspace = make_workspace(on_expiry=on_expiry)
    api.post(f"/workspaces/{workspace['id']}/leases")
    assert api.patch(f"/workspaces/{workspace['id']}", json={"lifetime_s": 1}).json()["expires_at"]

    eventually(lambda: api.get(f"/workspaces/{workspace['id']}").json().get("state") == outcome)


def test_a_guest_that_dies_boots_again_and_says_so(stack, api, make_workspace):
    workspace = make_workspace()
    run(api, workspace, "echo kept >file")
    stack.python(f"""
        from django.conf import settings
        from machines.cgroups import Cgroup
        Cgroup(settings.LAYOUT, {workspace["id"]!r}).remove()
    """)

    assert run(api, workspace, "cat file")["stdout"] == "kept\n"
    assert "booted from its disks" in api.get(f"/workspaces/{workspace['id']}").json()["memory_lost"]


def test_changed_settings_reach_a_running_guest(api, make_workspace):
    workspace = make_workspace(env={"A": "1", "B": "2"})
    changed = api.patch(f"/workspaces/{workspace['id']}", json={"env": {"A": "3"}, "name": "Renamed one"}).json()

    assert changed["env_names"] == ["A"]
    assert run(api, workspace, 'echo "$A,$B"; cat /proc/sys/kernel/hostname')["stdout"] == "3,\nrenamed-one\n"
