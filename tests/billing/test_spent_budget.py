"""Under a spent budget, files come from the disks, on every way in, and nothing wakes."""

import contextlib
import io
import tarfile

import httpx
import pytest
from daytona import Daytona
from e2b import Sandbox

from tests.gateways import pointed_at
from tests.support import eventually, temporary_workspace
from tests.support.api import Workspace, ok, refusal
from tests.support.sessions import signed_in

FILL = """
    set -e; mkdir -p work/deep/er work/skipped; cd work
    echo kept >notes; head -c 600000 /dev/urandom >deep/random; echo on the volume | sudo tee /data/file
    ln -s deep/er near; ln -s /data/file far; ln -s nowhere broken; ln -s loop loop; touch 'é <b>' skipped/file
    sudo sh -c 'umask 77; echo secret >/etc/private'
"""
ASKED = [
    ("/files", {"path": "work/notes"}),
    ("/files", {"path": "~/work/near/../random", "offset": 70000, "length": 300000}),
    ("/files", {"path": "work/notes", "offset": 99}),
    ("/files", {"path": "work/far"}),
    ("/files", {"path": "/etc/private"}),
    ("/files", {"path": "/etc/private", "user": "root"}),
    ("/files", {"path": "work/notes", "user": "nobody-at-all"}),
    *(("/files", {"path": f"work/{name}"}) for name in ("deep", "broken", "loop", "notes/below")),
    ("/files/stat", {"path": "work/far"}),
    ("/files/stat", {"path": "work/far", "follow": True}),
    ("/files/list", {"path": "work", "depth": 3}),
    ("/files/list", {"path": "work", "depth": 2, "limit": 2, "cursor": "deep"}),
    ("/files/list", {"path": "/data"}),
    ("/files/list", {"path": "/root"}),
    ("/files/tar", {"path": "work", "exclude": "skipped", "compress": True}),
]


def answer(box, route, query):
    """What a request gives, less the times, which the guest has to the nanosecond."""

    def timeless(entry):
        return {name: value for name, value in entry.items() if not name.endswith("_at")}

    response = box.get(route, **query)
    if not response.is_success:
        return refusal(response)
    if route == "/files/tar":
        with tarfile.open(fileobj=io.BytesIO(response.content)) as tar:
            return [(each.name, each.mode, each.linkname, each.size and tar.extractfile(each).read()) for each in tar]
    if route == "/files/list":
        return [*map(timeless, response.json()["items"]), response.json()["next_cursor"]]
    return timeless(response.json()) if route == "/files/stat" else response.content


@pytest.fixture(scope="module")
def team(new_team):
    return new_team()


@contextlib.contextmanager
def spent(team, box, state):
    """Spend the budget, and afterwards see that the workspace has stayed as it was."""
    budget = ok(team.api.post("/budgets", json={"amount": 0, "grace_s": 0 if state == "stopped" else 600}))
    try:
        eventually(lambda: ok(box.get())["state"] == state, 90)
        events = ok(box.get("/events"))
        yield
        assert refusal(box.post("/exec", command="true"))[0] == 409
        assert ok(box.get("/events")) == events
    finally:
        ok(team.api.delete(f"/budgets/{budget['id']}"))


@pytest.mark.parametrize(("action", "state"), [("suspend", "suspended"), ("stop", "stopped"), ("archive", "archived")])
def test_the_disks_answer_as_the_guest_did(team, runtime, action, state):
    volumes = [{"volume": ok(team.api.post("/volumes", json={"size_gib": 1}))["id"], "path": "/data"}]
    with temporary_workspace(team.api, runtime=runtime, memory_mib=512, volumes=volumes) as made:
        box = Workspace(team.api, made)
        box.sh(FILL)
        awake = [answer(box, *each) for each in ASKED]
        assert (awake[3], awake[4]) == (b"on the volume\n", (403, "permission_denied"))
        ok(box.post(f"/{action}"))
        with spent(team, box, state):
            for each, expected in zip(ASKED, awake, strict=True):
                assert answer(box, *each) == expected, each
            with tarfile.open(fileobj=io.BytesIO(ok(box.get("/export", path="/data")))) as tar:
                assert tar.extractfile("data/file").read() == b"on the volume\n"


def test_a_volume_that_is_restored_between_two_reads_is_read_anew(team):
    volume = ok(team.api.post("/volumes", json={"size_gib": 1}))["id"]
    with temporary_workspace(team.api, volumes=[{"volume": volume, "path": "/data"}]) as made:
        box = Workspace(team.api, made)
        box.sh("echo old >/data/file", user="root")
        snapshot = ok(team.api.post(f"/volumes/{volume}/snapshots", json={}))["id"]
        box.sh("echo new >/data/file", user="root")
        ok(box.post("/stop"))

        def exported():
            with tarfile.open(fileobj=io.BytesIO(ok(box.get("/export", path="/data/file")))) as tar:
                return tar.extractfile("file").read()

        assert exported() == b"new\n"
        ok(team.api.post(f"/volumes/{volume}/restore", json={"snapshot": snapshot}))
        assert exported() == b"old\n"


def test_the_pages_the_gateways_and_mcp_read_from_the_disk(stack, team):
    with (
        pointed_at(stack, "E2B_", team.api_key),
        pointed_at(stack, "DAYTONA_", team.api_key),
        signed_in(stack, team) as pages,
    ):
        sandbox = Sandbox.create()
        sandbox.files.write("notes", "kept\n")
        [made] = ok(team.api.get("/workspaces"))["items"]
        box, files = Workspace(team.api, made), Daytona().get(made["id"]).fs
        ok(box.post("/stop"))
        with spent(team, box, "stopped"):
            assert sandbox.files.read("notes") == "kept\n" and sandbox.files.get_info("notes").size == 5
            assert "notes" in [each.name for each in sandbox.files.list("~")]
            assert files.download_file("notes") == b"kept\n" and files.get_file_info("notes").size == 5
            assert "notes" in [each.name for each in files.list_files(".")]
            assert "notes" in pages.get(f"{box.url}/files/").text
            assert pages.get(f"{box.url}/files/download/", params={"path": "notes"}).text == "kept\n"
            call = {"name": "read_file", "arguments": {"workspace": made["id"], "path": "notes"}}
            reply = httpx.post(
                f"{stack.url}/mcp",
                json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
                headers={"Authorization": f"Bearer {team.api_key}", "Accept": "application/json, text/event-stream"},
                trust_env=False,
            )
            assert '"kept\\n"' in reply.text
        ok(team.api.delete(box.url))
