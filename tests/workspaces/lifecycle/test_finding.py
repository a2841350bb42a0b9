"""Labels, filters, paging and the event stream."""

import itertools
import json

import pytest


@pytest.fixture(scope="module")
def team(new_team):
    return new_team().api


def names(api, query):
    return [each["name"] for each in api.get(f"/workspaces?{query}").json()["items"]]


def read_events(stream, count):
    lines = (line for line in stream.iter_lines() if line.startswith("data: "))
    return [json.loads(line.removeprefix("data: ")) for line in itertools.islice(lines, count)]


def test_workspaces_are_filtered_paged_and_deleted_by_label(team, make_workspace):
    make_workspace(team, name="a", labels={"run": "x=1", "kind": "test"})
    make_workspace(team, name="b", labels={"run": "x=1"})
    make_workspace(team, name="c", labels={"run": "2"})
    team.post("/workspaces/b/stop")

    assert names(team, "label=run=x=1") == ["b", "a"]
    assert names(team, "label=run&label=kind=test") == ["a"]
    assert names(team, "state=stopped&state=failed") == ["b"]
    first = team.get("/workspaces?limit=2").json()
    assert [each["name"] for each in first["items"]] == ["c", "b"]
    assert names(team, f"limit=2&cursor={first['next_cursor']}") == ["a"]

    assert team.delete("/workspaces").status_code == 422
    assert len(team.delete("/workspaces?label=run=x=1").json()["deleted"]) == 2
    assert names(team, "") == ["c"]


def test_the_event_stream_shows_only_this_team_and_can_be_resumed(team, make_workspace):
    with team.stream("GET", "/events") as stream:
        assert stream.headers["Content-Type"] == "text/event-stream"
        make_workspace()
        workspace = make_workspace(team)
        starting, running = read_events(stream, 2)
    assert [(each["workspace_id"], each["state"]) for each in (starting, running)] == [
        (workspace["id"], "starting"),
        (workspace["id"], "running"),
    ]

    team.delete(f"/workspaces/{workspace['id']}")
    with team.stream("GET", "/events", headers={"Last-Event-ID": str(running["id"])}) as stream:
        assert [each["state"] for each in read_events(stream, 2)] == ["deleting", "deleted"]
