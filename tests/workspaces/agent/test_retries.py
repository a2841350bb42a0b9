"""A command or a cell runs at most once, whatever happens to its guest between two attempts."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from machines.cgroups import Cgroup
from tests.support import eventually, temporary_workspace
from tests.support.api import Workspace, ok, refusal


@pytest.fixture(scope="module")
def box(api, runtime):
    with temporary_workspace(api, runtime=runtime, memory_mib=512) as made:
        yield Workspace(api, made)


@pytest.mark.parametrize("event", ["suspend", "stop", "crash", "restore"])
def test_a_retry_after(event, box, stack):
    def append():
        return [box.post(route, key=name + route, command=f"echo {route} >>{name}") for route in ("/exec", "/commands")]

    name = secrets.token_hex(4)
    snapshot = ok(box.post("/snapshots")) if event == "restore" else None
    first = [ok(each)["id"] for each in append()]
    eventually(lambda: box.sh(f"sync {name} .; cat {name}") == "/exec\n/commands\n")
    if event == "crash":
        Cgroup(stack.layout, box.made["id"]).kill()
        box.sh("true")  # it is sent while the guest is dead, and must wait for the boot
    elif event == "restore":
        ok(box.post("/restore", snapshot=snapshot["id"]))
    else:
        ok(box.post(f"/{event}"))
        ok(box.post("/start"))

    if event == "suspend":
        assert [ok(each)["id"] for each in append()] == first
    else:
        assert [refusal(each) for each in append()] == [(409, "result_lost")] * 2
    assert box.run(f"cat {name}")["stdout"] == ("" if event == "restore" else "/exec\n/commands\n")


def test_a_new_key_waits_for_a_dead_guest_to_boot(box, stack):
    Cgroup(stack.layout, box.made["id"]).kill()
    assert ok(box.post("/exec", key="new", command="echo ran"))["stdout"] == "ran\n"


def test_roost_itself_does_not_send_a_command_again_after_a_crash(api, make_workspace, stack):
    """The guest takes the request and dies before it has answered."""
    box = Workspace(api, make_workspace())
    box.sh("true")
    cgroup = Cgroup(stack.layout, box.made["id"])
    cgroup.freeze()
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(box.post, "/exec", command="echo ran >>log")
        eventually(lambda: was_sent(stack.layout.endpoint(box.made["id"]) / "to-guest", b"echo ran"))
        cgroup.kill()
        assert refusal(sent.result()) == (409, "result_lost")
    assert box.run("cat log")["stdout"] == ""


def was_sent(fifo, text):
    with open(fifo, "rb", buffering=0, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as pipe:
        return text in (pipe.read(2**16) or b"")


def test_a_cell_is_not_run_again_after_a_boot(api, make_workspace):
    box = Workspace(api, make_workspace(image="code"))
    cell = {"key": "cell", "code": "print('ran', file=open('log', 'a'), flush=True)"}
    ok(box.post("/code", **cell))
    ok(box.post("/stop"))
    ok(box.post("/start"))
    assert refusal(box.post("/code", **cell)) == (409, "result_lost")
    assert box.sh("cat log") == "ran\n"
