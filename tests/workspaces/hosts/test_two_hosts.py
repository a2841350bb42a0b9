import asyncio
import os
import re
import signal
import time
from pathlib import Path

import httpx
import pytest
from daytona import Daytona
from e2b import Sandbox
from playwright.sync_api import expect

from machines.layout import Layout
from machines.network import authority
from machines.peers import gateway, tls
from machines.peers.tokens import Token
from roost.host import cluster
from roost.host.errors import HostError
from tests.gateways import pointed_at
from tests.support import eventually, run
from tests.terminals.client import Terminal, bearer, open_socket
from tests.terminals.ssh.conftest import Laptop
from tests.workspaces.hosts.conftest import FAR, FIRST

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FILL = "head -c 20000000 /dev/urandom | tee ~/root.bin > /data/volume.bin; sha256sum ~/root.bin /data/volume.bin"
CHECK = "sha256sum ~/root.bin /data/volume.bin"
COUNTER = "setsid sh -c 'while sleep 0.2; do echo . >> /tmp/ticks; done' >/dev/null 2>&1 & echo $! > /tmp/pid"
COUNTS = "kill -0 $(cat /tmp/pid)"


def terminal_on(stack, workspace):
    return open_socket(stack, f"/ws/workspaces/{workspace['id']}/terminals/main", bearer(stack.api_key))


def refusal(response):
    return response.status_code, response.json().get("code")


def test_placement_spreads_by_room_and_follows_volumes_and_private_networks(pair, make, first, far):
    spread = [make(None, memory_mib=2048) for _ in range(4)]
    assert sorted(each["host"] for each in spread) == ["far", "far", "local", "local"]
    for each in spread:
        here, there = (far, first) if each["host"] == "far" else (first, far)
        assert here.layout.machine(each["id"]).exists() and not there.layout.machine(each["id"]).exists()

    network = {"private_network": "lab"}
    make("far", memory_mib=4096, network=network)
    assert make(None)["host"] == "local"
    assert make(None, network=network)["host"] == "far"
    assert make(None, volumes=[{"volume": make("far", "volumes", size_gib=1)["id"]}])["host"] == "far"

    outsider = make("local")
    path = f"/workspaces/{outsider['id']}"
    assert refusal(pair.api.patch(path, json={"network": network})) == (409, "private_network_elsewhere")
    pair.api.post(f"{path}/stop")
    assert pair.api.patch(path, json={"network": network}).json()["host"] == "far"


def test_a_volume_comes_to_the_workspace_that_attaches_it(pair, make, first, far):
    volume = make("far", "volumes", size_gib=1)
    writer, reader = make(None, volumes=[{"volume": volume["id"]}]), make("local")
    run(pair.api, writer, "echo carried > /data/file")
    pair.api.delete(f"/workspaces/{writer['id']}")
    pair.api.put(f"/workspaces/{reader['id']}/volumes/{volume['id']}", json={"restart": True}).raise_for_status()
    assert run(pair.api, reader, "cat /data/file")["stdout"] == "carried\n"
    assert pair.api.get(f"/volumes/{volume['id']}").json()["host"] == "local"
    assert not far.layout.volume(volume["id"]).exists()


def test_images_and_snapshots_reach_the_host_that_needs_them(pair, make, first, far):
    with pair.only("far"):
        body = {"name": "marked", "dockerfile": "FROM base\nCOPY mark /home/user/", "runtime": "container"}
        # The files are an upload, which the first host receives and the far one's worker needs.
        pair.api.post("/images", json=body | {"files": {"mark": "image\n"}}).raise_for_status()
    assert run(pair.api, make("local", image="marked"), "cat mark")["stdout"] == "image\n"

    original = make("far", runtime="gvisor", volumes=[{"volume": make("far", "volumes", size_gib=1)["id"]}])
    run(pair.api, original, f"echo volume > /data/mark; {COUNTER}")
    snapshot = pair.api.post(f"/workspaces/{original['id']}/snapshots", json={}).raise_for_status().json()
    copy = make("local", runtime="gvisor", snapshot=snapshot["id"])
    assert copy["host"] == "local"
    assert run(pair.api, copy, f"{COUNTS} && cat /data/mark")["stdout"] == "volume\n"

    pair.api.delete(f"/snapshots/{snapshot['id']}").raise_for_status()
    pair.api.delete("/images/marked").raise_for_status()
    leftovers = [first.layout.snapshot(snapshot["id"]), far.layout.snapshot(snapshot["id"])]
    eventually(lambda: not any(map(Path.exists, leftovers)) and not list(first.data_dir.glob("archive/[isu]*/*")), 120)
    assert not list(first.layout.uploads.iterdir())


def test_either_web_server_reaches_a_terminal_on_the_other_host(pair, make, first, far):
    for web, host in ((first, "far"), (far, "local")):
        workspace = make(host, name=f"on-{host}")
        with terminal_on(web, workspace) as socket:
            terminal = Terminal(socket)
            terminal.type("echo $(hostname)-$((6*7))\n")
            terminal.shows(f"on-{host}-42")


def test_files_previews_and_ssh_work_on_the_far_host(pair, make, first, far, tmp_path):
    workspace, data = make("far"), os.urandom(30 * 2**20)
    path = f"/workspaces/{workspace['id']}"
    pair.api.put(f"{path}/files", params={"path": "/home/user/blob"}, content=data).raise_for_status()
    assert pair.api.get(f"{path}/files", params={"path": "/home/user/blob"}).content == data

    run(pair.api, workspace, "echo far > index.html; setsid python3 -m http.server 3000 >/dev/null 2>&1 &")
    link = httpx.URL(pair.api.post(f"{path}/previews", json={"port": 3000}).json()["url"])
    with httpx.Client(headers={"Host": link.netloc.decode()}, trust_env=False, follow_redirects=True) as visitor:
        eventually(lambda: visitor.get(link.copy_with(host="127.0.0.1")).text == "far\n")

    laptop = Laptop(first, tmp_path)
    laptop.register(pair.api)
    assert laptop.output("ssh", f"{workspace['name']}@roost", "cat index.html") == b"far\n"


def test_the_sdks_work_on_the_far_host(pair, first, far):
    with pair.only("far"), pointed_at(first, "E2B_", first.api_key), pointed_at(first, "DAYTONA_", first.api_key):
        with Sandbox.create() as sandbox:
            assert pair.host("far")["holds"]["workspaces"] == 1
            assert sandbox.commands.run("echo e2b").stdout == "e2b\n"
        sandbox = Daytona().create(timeout=240)
        assert pair.get({"id": sandbox.id})["host"] == "far"
        assert sandbox.process.exec("echo daytona").result.strip() == "daytona"
        pair.api.delete(f"/workspaces/{sandbox.id}")


def test_a_partition_stops_the_meter_and_its_healing_finds_the_same_processes(pair, make, first, far):
    workspace, doomed, asleep = make("far"), make("far"), make("far", runtime="gvisor")
    pair.api.post(f"/workspaces/{asleep['id']}/suspend")
    run(pair.api, workspace, COUNTER)
    path = f"/workspaces/{workspace['id']}"

    def used():
        return float(pair.api.get("/usage", params={"workspace": workspace["id"]}).json()["vcpu_seconds"])

    with terminal_on(first, workspace) as socket:
        terminal = Terminal(socket)
        terminal.run("X=kept")
        with pair.partitioned():
            used_at_cut = used()
            eventually(lambda: pair.get(workspace)["state"] == pair.get(asleep)["state"] == "lost", 120)
            assert pair.host("far")["state"] == "lost"
            time.sleep(2)
            assert used() <= used_at_cut + 1
            for action in ("resume", "start", "stop"):
                assert refusal(pair.api.post(f"{path}/{action}")) == (503, "host_lost")
            assert refusal(pair.api.post(f"{path}/exec", json={"command": "true"})) == (503, "host_lost")
            assert not first.layout.machine(workspace["id"]).exists()
            assert pair.api.delete(f"/workspaces/{doomed['id']}").status_code == 204
            assert make(None)["host"] == "local"

        eventually(lambda: pair.get(workspace)["state"] == "running", 180)
        terminal.type("echo $X-$((1+1))\n")
        terminal.shows("kept-2")
    assert run(pair.api, workspace, COUNTS)["exit_code"] == 0
    assert [event["state"] for event in pair.events(workspace)].count("starting") == 1
    eventually(lambda: used() > used_at_cut + 1)
    eventually(lambda: pair.get(asleep)["state"] == "suspended")
    assert run(pair.api, asleep, "true")["exit_code"] == 0
    eventually(lambda: not far.layout.machine(doomed["id"]).exists())


def test_a_drain_without_room_moves_nothing(pair, make):
    workspace = make("far")
    with pair.only("far"):
        response = pair.tell("far", "drain")
    assert refusal(response) == (409, "no_room")
    assert workspace["id"] in response.json()["message"]
    assert pair.host("far")["state"] == "open"
    assert {event["state"] for event in pair.events(workspace)} == {"starting", "running"}


def test_a_drain_that_is_interrupted_and_run_again_keeps_every_file(pair, make, first, far):
    sums, loose = {}, make("far", "volumes", size_gib=1)
    for runtime in ("container", "gvisor", "microvm"):
        volume = make("far", "volumes", size_gib=1, runtime=runtime)
        workspace = make(None, runtime=runtime, memory_mib=256, volumes=[{"volume": volume["id"]}])
        sums[runtime] = workspace, run(pair.api, workspace, f"{COUNTER}; {FILL}", timeout_s=200)["stdout"]
    stopped = make("far")
    run(pair.api, stopped, "echo kept > file")
    pair.api.post(f"/workspaces/{stopped['id']}/stop")
    snapshot = pair.api.post(f"/workspaces/{stopped['id']}/snapshots", json={}).raise_for_status().json()

    # First the archive refuses one of them, which stops the drain. Then the worker dies in the middle of an upload.
    blocked = first.data_dir / "archive/workspaces" / sums["gvisor"][0]["id"]
    blocked.parent.mkdir(parents=True, exist_ok=True)
    blocked.touch()
    pair.tell("far", "drain").raise_for_status()
    assert sums["gvisor"][0]["id"] in pair.await_state("far", "cordoned")["drain_error"]
    assert run(pair.api, sums["gvisor"][0], COUNTS)["exit_code"] == 0
    blocked.unlink()

    pair.tell("far", "drain").raise_for_status()
    eventually(lambda: blocked.is_dir(), 240)
    os.kill(far.pid("worker"), signal.SIGKILL)
    host = pair.await_state("far", "cordoned")
    assert (host["drain_error"], host["holds"]) == ("", {"workspaces": 0, "volumes": 0})

    for runtime, (workspace, before) in sums.items():
        assert run(pair.api, workspace, CHECK, timeout_s=200)["stdout"] == before
        after = pair.get(workspace)
        assert after["host"] == "local"
        if runtime == "container":
            assert "could not leave its host" in after["memory_lost"]
        else:
            assert (after["memory_lost"], run(pair.api, workspace, COUNTS)["exit_code"]) == ("", 0)
    eventually(lambda: pair.get(stopped)["state"] == "stopped", 120)
    pair.api.post(f"/workspaces/{stopped['id']}/start")
    assert run(pair.api, stopped, "cat file && rm file")["stdout"] == "kept\n"
    with pair.partitioned():
        pair.api.post(f"/workspaces/{stopped['id']}/restore", json={"snapshot": snapshot["id"]}).raise_for_status()
    assert run(pair.api, stopped, "cat file")["stdout"] == "kept\n"
    eventually(lambda: pair.api.get(f"/volumes/{loose['id']}").json()["state"] == "ready")
    assert first.layout.volume(loose["id"]).exists()
    assert not list(far.layout.store.glob("volumes/*"))
    eventually(lambda: not list(first.data_dir.glob("archive/[wv]*/*")))


def test_bad_tokens_and_versions_are_refused(pair, spare_folder):
    def join(token, *flags):
        done = pair.first.roost("join", token, f"--data-dir={spare_folder}", f"--door={FIRST}:8500", *flags)
        assert done.returncode != 0
        return done.stderr

    brief, good = pair.token(life_s=1), pair.token()
    try:
        assert "has been used, by the host far" in join(pair.first_token)
        assert "expired" in join(brief)
        assert "cut short" in join(good[:-10])
        assert "There is a host named far" in join(good, "--name=far")
        token = Token.parse(good)
        assert "another certificate" in join(str(Token(token.address, "0" * 64, token.secret)))
    finally:
        assert not Layout(spare_folder).sockets.exists()
    reply = asyncio.run(gateway.ask(token.address, token.fingerprint, {"secret": token.secret, "version": "0-old"}))
    assert reply["code"] == "incompatible_version"
    assert sorted(host["name"] for host in pair.api.get("/admin/hosts").json()["items"]) == ["far", "local"]


@pytest.mark.parametrize("identity", ["", authority.create()], ids=["no certificate", "another certificate"])
def test_the_peer_gateway_serves_no_stranger(pair, identity):
    token = Token.parse(pair.first_token)

    async def ping():
        reader, writer = await tls.connect(token.address, token.fingerprint, "redis", identity)
        writer.write(b"PING\r\n")
        try:
            return await reader.read(7)
        except OSError:
            return b""
        finally:
            writer.transport.abort()

    assert asyncio.run(ping()) == b""
    identity = pair.far_identity()
    assert asyncio.run(ping()) == b"+PONG\r\n"


def test_a_revoked_host_is_cut_off_and_can_join_again(pair, make, first, far):
    workspace = make("far", runtime="gvisor")
    run(pair.api, workspace, COUNTER)
    assert refusal(pair.tell("local", "revoke")) == (409, "first_host")
    assert pair.tell("far", "revoke").json()["state"] == "revoked"
    eventually(lambda: pair.get(workspace)["state"] == "lost", 60)
    with pytest.raises(HostError, match="has revoked this host"):
        cluster.shared_settings(far.layout)  # the first thing that its next start does

    far.stop(signal.SIGKILL)
    far.start("join", pair.token())
    far.api_key = first.api_key
    eventually(lambda: pair.get(workspace)["state"] == "running", 120)
    assert run(pair.api, workspace, COUNTS)["exit_code"] == 0


def test_the_hosts_page_shows_both_and_cordons_and_invites(pair, make, first, page):
    make("far")
    page.goto(re.search(r"http\S+/signin/\S+", first.output)[0])
    page.goto(f"{first.url}/admin/hosts/")
    expect(page.get_by_role("row").filter(has_text="far")).to_contain_text(re.compile("Open.*CPUs.*gvisor", re.S))
    page.get_by_role("link", name="far").click()
    expect(page.locator(".facts")).to_contain_text(f"{FAR}:8443")
    page.get_by_role("link", name="Cordon").click()
    page.get_by_role("button", name="Cordon").click()
    assert pair.host("far")["state"] == "cordoned"
    page.goto(f"{first.url}/admin/hosts/")
    page.get_by_role("link", name="Add a host").click()
    page.get_by_role("button", name="Add a host").click()
    assert Token.parse(page.locator("#join").inner_text().split()[-1]).address == f"{FIRST}:8443"
