"""Backing up both hosts, and restoring onto one."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import run
from tests.support.stack import Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FILL = "head -c 3000000 /dev/urandom | tee ~/root.bin >/data/volume.bin"
CHECK = "sha256sum ~/root.bin /data/volume.bin"


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_joined_hosts_files_come_back_though_it_never_does(pair, make, first, far, spare_folder, page):
    def back_up():
        return succeeded(first.roost("backup", f"--data-dir={first.data_dir}", "--keep=1", str(spare_folder)))

    def sent_by_far():
        return int(re.search(r"eth0:\s*(\d+)", Path("/proc/thread-self/net/dev").read_text())[1])

    workspace = make(None, runtime="gvisor", volumes=[{"volume": make("far", "volumes", size_gib=1)["id"]}])
    assert workspace["host"] == "far"
    at_snapshot = run(pair.api, workspace, f"{FILL}; {CHECK}")["stdout"]
    snapshot = pair.api.post(f"/workspaces/{workspace['id']}/snapshots", json={"memory": False}).json()
    at_start = sent_by_far()
    assert "could not copy" not in back_up()
    after_first = sent_by_far()
    unflushed = run(pair.api, workspace, f"{FILL}; {CHECK}")["stdout"]
    assert "could not copy" not in back_up()
    assert sent_by_far() - after_first < (after_first - at_start) / 4
    assert not list(first.data_dir.glob("archive/backups/*"))

    with pair.partitioned():
        pair.await_state("far", "lost")
        said = back_up()
        assert "is out of reach. Its copy from an earlier backup is kept." in said and "incomplete" in said
        page.goto(re.search(r"http\S+/signin/\S+", first.output)[0])
        page.goto(f"{first.url}/admin/")
        expect(page.locator("#backups")).to_contain_text(re.compile("could not copy 3.*Last good backup", re.S))

        spare = Stack()
        try:
            succeeded(spare.roost("restore", f"--data-dir={spare.data_dir}", "--take-over=far", str(spare_folder)))
            with spare.start().client(first.api_key) as restored:
                assert [host["name"] for host in restored.get("/admin/hosts").json()["items"]] == ["local"]
                assert run(restored, workspace, CHECK)["stdout"] == unflushed != at_snapshot
                copy = restored.post("/workspaces", json={"snapshot": snapshot["id"]}).raise_for_status().json()
                assert run(restored, copy, CHECK)["stdout"] == at_snapshot
        finally:
            spare.close()
    pair.await_state("far", "open")

    spare = Stack()
    try:
        said = succeeded(spare.roost("restore", f"--data-dir={spare.data_dir}", str(spare_folder)))
        assert "Restoring workspaces" not in said and (spare.layout.secrets / "cluster.json").exists()
        assert "The host far keeps its own" in said
    finally:
        spare.close()
