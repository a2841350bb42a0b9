"""Exporting files without a boot, and deleting in a way that can be undone."""

import hashlib
import io
import tarfile

import pytest

from machines import jail
from tests.support import eventually, run, temporary_workspace

FILL = """
    set -e; mkdir -p work/empty; cd work
    head -c 3000000 /dev/urandom >random; ln random hard; ln -s random short; ln -s $(printf 'x%.0s' {1..200}) long
    truncate -s 5M sparse; echo end >>sparse; printf '#!/bin/sh' >'é <b>'; chmod 750 'é <b>'; : >$'\\xff'; mkfifo pipe
    mkdir many; (cd many; touch {1..500}); echo kept | sudo tee /etc/outside >/data/on-volume; sha256sum <random
"""


def export(api, workspace, path):
    response = api.get(f"/workspaces/{workspace['id']}/export", params={"path": path})
    assert response.status_code == 200, response.text
    assert response.headers["Content-Security-Policy"] == "sandbox"
    return tarfile.open(fileobj=io.BytesIO(response.content))


def test_a_stopped_workspace_hands_over_its_files(api, make_workspace, new_team, runtime):
    volume = api.post("/volumes", json={"size_gib": 1}).json()
    workspace = make_workspace(runtime=runtime, memory_mib=512, volumes=[{"volume": volume["id"], "path": "/data"}])
    route, filled = f"/workspaces/{workspace['id']}", run(api, workspace, FILL)
    assert filled["exit_code"] == 0, filled
    assert api.get(f"{route}/export").json()["code"] == "illegal_state"
    api.post(f"{route}/stop").raise_for_status()

    with export(api, workspace, "/home/user/work/") as tar:
        members = {member.name.removeprefix("work/"): member for member in tar}
        assert hashlib.sha256(tar.extractfile("work/random").read()).hexdigest() == filled["stdout"][:64]
        assert tar.extractfile("work/sparse").read() == bytes(5 * 2**20) + b"end\n"
    assert members["random"].islnk() and members["empty"].isdir() and members["\udcff"].size == 0
    assert (members["short"].linkname, members["long"].linkname) == ("random", "x" * 200)
    assert (members["é <b>"].mode, members["é <b>"].uid) == (0o750, 1000)
    assert len(members) == 510 and "pipe" not in members
    with export(api, workspace, "/data") as tar:
        assert tar.extractfile("data/on-volume").read() == b"kept\n"
    with export(api, workspace, "/etc/outside") as tar:
        assert tar.getnames() == ["outside"]

    assert api.get(f"{route}/export", params={"path": "/nothing"}).json()["code"] == "file_not_found"
    assert api.get(f"{route}/export", params={"path": "work"}).status_code == 422
    assert new_team().api.get(f"{route}/export").status_code == 404
    assert api.get(route).json()["state"] == "stopped"
    api.delete(route)
    api.delete(f"/volumes/{volume['id']}")


def test_a_failed_workspace_with_a_damaged_disk_gives_what_is_left(api, make_workspace, stack):
    workspace = make_workspace()
    route = f"/workspaces/{workspace['id']}"
    run(api, workspace, "echo whole >whole; echo lost >lost")
    api.post(f"{route}/stop").raise_for_status()
    disk = {"/disk": stack.layout.machine(workspace["id"]) / "root.img"}
    for damage in ("clri /home/user/lost", "set_inode_field <8> mode 0"):  # with no journal it cannot be mounted
        jail.run("debugfs", "-w", "-R", damage, "/disk", writable=disk)
    assert api.post(f"{route}/start").json()["code"] == "workspace_failed"
    with export(api, workspace, "/home/user") as tar:
        assert tar.extractfile("user/whole").read() == b"whole\n"
        assert b"user/lost" in tar.extractfile("ROOST-UNREADABLE.txt").read()


@pytest.mark.slow
def test_the_whole_disk_and_a_download_that_is_given_up(api, make_workspace, stack):
    workspace = make_workspace(name="whole")
    api.post("/workspaces/whole/stop").raise_for_status()
    with api.stream("GET", "/workspaces/whole/export"), api.stream("GET", "/workspaces/whole/export"):
        assert api.get("/workspaces/whole/export").status_code == 429
    eventually(lambda: not list(stack.layout.endpoint("any").parent.glob("reader-*")))
    with export(api, workspace, "/") as tar:
        assert "ROOST-UNREADABLE.txt" not in tar.getnames()
        assert tar.getmember("whole/usr/bin/sudo").mode == 0o755


def test_a_scheduled_deletion_can_be_undone_until_its_time(api, stack):
    with temporary_workspace(api) as workspace:
        route = f"/workspaces/{workspace['id']}"
        run(api, workspace, "echo kept >file")
        scheduled = api.put(f"{route}/deletion").json()
        assert scheduled["state"] == "stopped" and scheduled["delete_at"]
        assert api.put(f"{route}/deletion").json()["delete_at"] == scheduled["delete_at"]
        assert api.delete(f"{route}/deletion").json()["delete_at"] is None

        api.put(f"{route}/deletion").raise_for_status()
        assert api.post(f"{route}/start").json()["delete_at"] is None
        assert run(api, workspace, "cat file")["stdout"] == "kept\n"

        api.put(f"{route}/deletion").raise_for_status()
        stack.python(f"""
            from django.utils import timezone
            from workspaces.models import Workspace
            Workspace.objects.filter(pk="{workspace["id"]}").update(delete_at=timezone.now())
        """)
        eventually(lambda: api.get(route).status_code == 404)
        eventually(lambda: not stack.layout.machine(workspace["id"]).exists())
