"""Quotas, the meter and budgets, as a team meets them with real workspaces."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
import pytest

from tests.billing import refusal
from tests.support import eventually, run


@pytest.fixture(scope="module")
def shared_team(new_team):
    return new_team()


@pytest.fixture
def team(api, shared_team):
    yield shared_team
    set_limits(api, shared_team, inherit=["running_workspaces", "max_run_s"])
    for kind in ("budgets", "workspaces"):
        for row in shared_team.api.get(f"/{kind}").json()["items"]:
            shared_team.api.delete(f"/{kind}/{row['id']}").raise_for_status()


def set_limits(api, team, **limits):
    api.patch(f"/admin/teams/{team.team_id}/limits", json=limits).raise_for_status()


def create(team, **body):
    return team.api.post("/workspaces", json={"runtime": "container", **body})


def ask(team, name, action, **query):
    return team.api.post(f"/workspaces/{name}/{action}", params=query)


def look(team, name):
    return team.api.get(f"/workspaces/{name}").json()


def test_suspending_frees_a_slot_and_one_of_twenty_gets_the_last(api, team):
    set_limits(api, team, running_workspaces=2)
    assert [create(team, name=name).status_code for name in "abc"] == [201, 201, 409]
    ask(team, "a", "suspend").raise_for_status()
    assert create(team, name="c").status_code == 201
    for refused in (ask(team, "a", "resume"), team.api.post("/workspaces/a/exec", json={"command": "true"})):
        error = refusal(refused, 409)
        assert (error["code"], error["limit"], error["used"]) == ("quota_exceeded", 2, 2)
        assert "running workspaces is 2, with 2 in use" in error["message"]

    ask(team, "b", "stop").raise_for_status()
    racers = [lambda: ask(team, "a", "resume"), lambda: ask(team, "b", "start"), *[lambda: create(team)] * 18]
    with ThreadPoolExecutor(len(racers)) as pool:
        replies = list(pool.map(lambda racer: racer(), racers))
    assert [reply.json().get("code") for reply in replies if not reply.is_success] == ["quota_exceeded"] * 19
    assert sum(row["state"] == "running" for row in team.api.get("/workspaces").json()["items"]) == 2


def test_compute_is_billed_only_while_running(stack, team):
    workspace = create(team, cpu=2).json()
    id = workspace["id"]
    for action in ("suspend", "resume"):
        time.sleep(2)
        ask(team, id, action).raise_for_status()
    time.sleep(2)
    worker = stack.pid("worker")
    os.kill(worker, signal.SIGSTOP)
    try:
        assert ask(team, id, "stop", wait=False).json()["state"] == "stopping"
        at_the_stop = team.api.get("/usage", params={"workspace": id}).json()
        time.sleep(2)
    finally:
        os.kill(worker, signal.SIGCONT)
    eventually(lambda: look(team, id)["state"] == "stopped")

    with (stack.layout.store / "machines" / id / "root.img").open("r+b") as broken:
        broken.write(bytes(8192))
    assert refusal(ask(team, id, "start"), 503)["code"] == "workspace_failed"

    events = sorted(team.api.get(f"/workspaces/{id}/events").json()["items"], key=lambda event: event["id"])
    seconds = [int(datetime.fromisoformat(event["created_at"]).timestamp()) for event in events]
    ran_s = sum(seconds[n + 1] - seconds[n] for n, event in enumerate(events) if event["state"] == "running")
    used = team.api.get("/usage", params={"workspace": id}).json()
    assert used["vcpu_seconds"] == at_the_stop["vcpu_seconds"] == pytest.approx(2 * ran_s, abs=4)
    assert ran_s >= 4
    assert used["storage_gib_seconds"] >= workspace["disk_gib"] * (ran_s + 4)
    assert used["cost"] == pytest.approx(used["cpu_cost"] + used["memory_cost"] + used["storage_cost"], abs=1e-8)


def test_a_spent_budget_warns_then_suspends_and_export_and_delete_still_work(team):
    workspace = create(team, name="costly", runtime="gvisor").json()
    run(team.api, workspace, "echo kept > notes")
    spent = team.api.get("/usage").json()["cost"]
    budget = team.api.post("/budgets", json={"amount": f"{spent + 0.00003:.6f}", "grace_s": 600}).json()
    path = f"/budgets/{budget['id']}"
    eventually(lambda: 100 in [alert["percent"] for alert in team.api.get(f"{path}/alerts").json()["items"]])
    assert (team.api.get(path).json()["state"], look(team, "costly")["state"]) == ("grace", "running")
    assert refusal(create(team), 409)["code"] == "budget_exceeded"

    team.api.patch(path, json={"grace_s": 0}).raise_for_status()
    eventually(lambda: look(team, "costly")["state"] == "suspended", 90)
    assert refusal(ask(team, "costly", "resume"), 409)["code"] == "budget_exceeded"
    assert team.api.get("/workspaces/costly/files", params={"path": "notes"}).text == "kept\n"
    assert refusal(team.api.post("/workspaces/costly/exec", json={"command": "true"}), 409)["code"] == "budget_exceeded"
    assert team.api.delete("/workspaces/costly").is_success


def test_a_workspace_that_a_spent_budget_stopped_still_hands_over_its_files(team):
    """A frozen container still pays for its memory, so the cap stops it."""
    run(team.api, create(team, name="frozen").json(), "echo kept > notes")
    team.api.post("/budgets", json={"amount": 0, "grace_s": 0}).raise_for_status()
    eventually(lambda: look(team, "frozen")["state"] == "stopped", 90)
    assert refusal(ask(team, "frozen", "start"), 409)["code"] == "budget_exceeded"
    assert team.api.get("/workspaces/frozen/files", params={"path": "notes"}).text == "kept\n"
    assert refusal(team.api.post("/workspaces/frozen/exec", json={"command": "true"}), 409)["code"] == "budget_exceeded"


def test_the_longest_run_suspends(api, team):
    set_limits(api, team, max_run_s=1)
    id = create(team).json()["id"]
    eventually(lambda: look(team, id)["state"] == "suspended")
    assert "the longest that its team's plan allows" in team.api.get(f"/workspaces/{id}/events").text


def test_an_admin_suspends_stops_and_deletes_and_the_trail_says_so(api, team):
    id = create(team).json()["id"]
    for action, state in [("suspend", "suspended"), ("stop", "stopped")]:
        assert api.post(f"/admin/workspaces/{id}/{action}").json()["state"] == look(team, id)["state"] == state
    assert api.delete(f"/admin/workspaces/{id}").status_code == 204
    assert team.api.get("/limits").json()["in_use"]["workspaces"] == 0
    trail = api.get("/admin/audit", params={"team": team.team_id, "limit": 3}).json()["items"]
    assert [entry["action"] for entry in trail] == ["workspace.delete", "workspace.stop", "workspace.suspend"]
    assert {entry["actor"] for entry in trail} == {api.get("/me").json()["user"]["email"]}


def test_revoking_a_key_cuts_its_open_stream(stack, team):
    create(team, name="watched").raise_for_status()
    key = team.api.post("/keys", json={"name": "brief"}).json()
    with (
        stack.client(key["token"]) as client,
        client.stream("POST", "/workspaces/watched/exec/stream", json={"command": "sleep 60"}) as stream,
    ):
        lines = stream.iter_lines()
        assert "started" in next(lines)
        team.api.delete(f"/keys/{key['id']}").raise_for_status()
        with pytest.raises(httpx.TransportError):
            next(lines)
