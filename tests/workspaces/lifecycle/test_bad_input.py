"""Each refusal names its cause, and leaves nothing behind."""

import uuid

import pytest


@pytest.fixture(scope="module")
def team(new_team):
    api = new_team().api
    made = api.post("/workspaces", json={"name": "taken", "runtime": "container"}).json()
    api.post("/volumes", json={"name": "held", "size_gib": 1})
    api.post("/volumes", json={"name": "free", "size_gib": 1})
    api.post("/volumes", json={"name": "block", "size_gib": 1, "runtime": "microvm"})
    api.post("/workspaces/taken/stop")
    assert api.put("/workspaces/taken/volumes/held").status_code == 200
    yield api
    api.delete(f"/workspaces/{made['id']}")


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        ({"image": "nope"}, 422, "unknown_image", "base"),
        ({"cpu": 0}, 422, "invalid_request", "cpu"),
        ({"cpu": 256}, 422, "impossible_size", "cpu"),
        ({"memory_mib": 2**20}, 422, "impossible_size", "memory_mib"),
        ({"disk_gib": 10**9}, 422, "invalid_request", "disk_gib"),
        ({"name": "TAKEN"}, 409, "name_taken", "TAKEN"),
        ({"name": "a/b"}, 422, "invalid_request", "slash"),
        ({"name": str(uuid.UUID(int=1))}, 422, "invalid_request", "id"),
        ({"runtime": "xen"}, 422, "invalid_request", "microvm"),
        ({"memory": 512}, 422, "invalid_request", "memory"),
        ({"env": {"A=B": "c"}}, 422, "invalid_request", "env"),
        ({"labels": {"a": "\0"}}, 422, "invalid_request", "NUL"),
        ({"volumes": [{"volume": "nope"}]}, 404, "not_found", "nope"),
        ({"volumes": [{"volume": "free"}, {"volume": "held", "path": "/b"}]}, 409, "volume_in_use", "taken"),
        ({"volumes": [{"volume": "held", "read_only": True}]}, 409, "volume_in_use", "taken"),
        ({"volumes": [{"volume": "block"}]}, 409, "volume_family", "microVM"),
        ({"volumes": [{"volume": "free", "path": "/data/../proc/x"}]}, 422, "invalid_request", "/proc/x"),
        ({"volumes": [{"volume": "free", "path": "data"}]}, 422, "invalid_request", "absolute"),
    ],
)
def test_a_refused_create_leaves_nothing(team, body, status, code, cause):
    refusal = team.post("/workspaces", json={"runtime": "container", **body})

    assert (refusal.status_code, refusal.json()["code"]) == (status, code)
    assert cause in refusal.json()["message"]
    assert [each["name"] for each in team.get("/workspaces").json()["items"]] == ["taken"]
    free = team.get("/volumes/free").json()
    assert (free["attachments"], free["family"]) == ([], None)


def test_a_body_that_is_not_json_is_refused(team):
    refusal = team.post("/workspaces", content=b"{name:")
    assert (refusal.status_code, refusal.json()["code"]) == (400, "invalid_json")


def test_disks_cannot_shrink(team):
    team.patch("/volumes/held", json={"size_gib": 2})
    for path, body in (("/workspaces/taken", {"disk_gib": 5}), ("/volumes/held", {"size_gib": 1})):
        refusal = team.patch(path, json=body)
        assert (refusal.status_code, refusal.json()["code"]) == (422, "cannot_shrink")
    assert team.get("/volumes/held").json()["size_gib"] == 2


def test_an_attached_volume_cannot_be_deleted(team):
    refusal = team.delete("/volumes/held")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "volume_in_use")


def test_another_teams_ids_do_not_exist(api, team):
    workspace, volume = team.get("/workspaces/taken").json()["id"], team.get("/volumes/free").json()["id"]

    assert api.post(f"/workspaces/{workspace}/start").status_code == 404
    assert api.delete(f"/volumes/{volume}").status_code == 404
    assert api.post("/workspaces", json={"volumes": [{"volume": volume}]}).status_code == 404
