"""One socket, through all that can happen to a workspace."""

import os
import re
import signal

import pytest

from tests.support import eventually


def test_a_suspend_loses_no_output_and_a_key_ends_it(api, make_workspace, attach, runtime):
    workspace = make_workspace(runtime=runtime, memory_mib=512)
    path, shell = f"/workspaces/{workspace['id']}", attach(workspace)
    shell.run("X=5")
    shell.type("(while :; do echo n$((++n)).; sleep 0.05; done) &\n")
    for _ in range(3):
        shell.shows("0.")
        assert api.post(f"{path}/suspend").json()["state"] == "suspended"
        shell.notice("waiting", state="suspended")
        shell.tell(type="resize", cols=70, rows=20)
        shell.tell(type="ping")
        shell.notice("pong")
        assert api.get(path).json()["state"] == "suspended"
        shell.type("echo x$X $(stty size)\n")
        assert shell.notice("attached")["resumed"]
        shell.shows("x5 20 70")
    counted = [int(number) for number in re.findall(rb"n(\d+)\.", shell.output)]
    assert counted == list(range(1, len(counted) + 1))


def test_connecting_wakes_it_unless_told_not_to(api, workspace, attach):
    path = f"/workspaces/{workspace['id']}"
    api.post(f"{path}/suspend")
    patient = attach(wake="false")
    patient.notice("waiting", state="suspended")
    assert api.get(f"{path}/terminals").json()["items"] == []
    assert api.get(path).json()["state"] == "suspended"
    attach().run("true")
    patient.shows("fin2")


def test_a_stop_ends_a_socket_or_makes_it_wait_and_a_delete_ends_it(api, make_workspace, attach):
    workspace = make_workspace()
    path = f"/workspaces/{workspace['id']}"
    hasty, patient = attach(workspace), attach(workspace, wait="true")
    patient.run("X=5")
    api.post(f"{path}/stop")
    assert hasty.ending() == (4409, "The workspace is stopped. Start it first.")
    patient.notice("waiting", state="stopped")
    patient.type("X=late\n")
    patient.tell(type="ping")
    patient.notice("pong")
    api.post(f"{path}/start")
    assert not patient.notice("attached")["resumed"]
    patient.type("echo x${X}x\n")
    patient.shows("xx")
    api.delete(path)
    assert patient.ending() == (4404, "This workspace was deleted.")


def test_an_open_terminal_does_not_keep_a_workspace_awake(make_workspace, attach):
    shell = attach(make_workspace(idle_timeout_s=2))
    shell.run("X=5")
    shell.notice("waiting", state="suspended")
    shell.type("echo x$X\n")
    shell.shows("x5")


@pytest.mark.slow
def test_it_outlives_the_relay(stack, shell):
    shell.run("X=5")
    shell.notice("attached")
    relay = stack.pid("relay")
    os.kill(relay, signal.SIGKILL)
    assert shell.notice("attached")["resumed"]
    eventually(lambda: stack.pid("relay") != relay)
    shell.type("echo x$X\n")
    shell.shows("x5")
