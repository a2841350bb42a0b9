import subprocess

import pytest

from tests.support import temporary_workspace


@pytest.fixture(scope="module")
def other_team(new_team):
    return new_team()


@pytest.fixture(scope="module")
def workspace(api):
    with temporary_workspace(api) as workspace:
        yield workspace


@pytest.mark.parametrize("kind", ["ecdsa", "rsa -b 2048"])
def test_a_key_works_once_added_however_it_was_pasted(api, new_laptop, target, kind):
    laptop = new_laptop(kind)
    assert b"Permission denied (publickey)" in laptop.run("ssh", target, "true").stderr
    added = laptop.register(api, public_key=f"\ufeff\r\n  {laptop.public_key.strip()}\r\n\r\n")
    assert added["name"] == "me@laptop"
    assert added["fingerprint"] in subprocess.check_output(["ssh-keygen", "-lf", laptop.key], text=True)
    assert laptop.output("ssh", target, "echo in") == b"in\n"
    assert next(key for key in api.get("/ssh-keys").json()["items"] if key["id"] == added["id"])["last_used_at"]


def test_what_is_not_one_sound_public_key_is_refused(api, new_laptop, laptop):
    refused = {
        laptop.key.read_text(): "private key",
        new_laptop("rsa -b 1024").public_key: "2048 bits",
        laptop.public_key * 2: "not one",
        laptop.public_key[:40]: "not one",
        laptop.public_key.replace("ssh-ed25519", "ssh-rsa"): "not one",
        "": "not one",
        laptop.public_key: "already added",
    }
    for text, reason in refused.items():
        assert reason in api.post("/ssh-keys", json={"public_key": text}).json()["message"]


def test_a_key_reaches_only_its_own_team(api, laptop, new_laptop, other_team, workspace):
    assert other_team.api.post("/ssh-keys", json={"public_key": laptop.public_key}).json()["code"] == "key_taken"
    stranger = new_laptop()
    added = stranger.register(other_team.api)
    for reference in (workspace["name"], workspace["id"]):
        done = stranger.run("ssh", f"{reference}@roost", "true")
        assert done.returncode == 255 and b"reaches no workspace" in done.stderr
    assert added not in api.get("/ssh-keys").json()["items"]
    assert api.delete(f"/ssh-keys/{added['id']}").status_code == 404


def test_a_key_can_be_limited_to_one_workspace(api, new_laptop, make_workspace, target):
    own, laptop = make_workspace(), new_laptop()
    laptop.register(api, workspace_id=own["id"])
    assert laptop.output("ssh", f"{own['name']}@roost", "echo in") == b"in\n"
    assert laptop.run("ssh", target, "true").returncode == 255


def test_an_api_key_cannot_gain_rights_by_adding_one(stack, api, new_laptop):
    with stack.client(api.post("/keys", json={"name": "agent"}).json()["token"]) as agent:
        assert agent.post("/ssh-keys", json={"public_key": new_laptop().public_key}).status_code == 403


def test_removing_a_key_ends_its_sessions(api, new_laptop, target):
    laptop = new_laptop()
    added = laptop.register(api)
    argv = laptop.argv("ssh", target, "echo go; sleep 600")
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"go\n"
        assert api.delete(f"/ssh-keys/{added['id']}").status_code == 204
        assert b"revoked" in process.communicate(timeout=60)[1]
    assert b"Permission denied" in laptop.run("ssh", target, "true").stderr
