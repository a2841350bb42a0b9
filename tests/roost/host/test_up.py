"""`roost up` as its operator sees it."""

import os
import re
import signal
import socket
import stat
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from roost import cli
from roost.host import environment
from tests.support import eventually, run, scratch, temporary_workspace
from tests.support.stack import Stack, free_port

PROCESSES = ("web", "worker", "relay", "egress", "beat", "redis", "postgres", "pressure")
COUNTER = "(n=0; while :; do n=$((n + 1)); echo $n >>/tmp/count; sleep 0.1; done) >/dev/null 2>&1 & echo $!"


@pytest.fixture(scope="module")
def own_stack():
    with Stack() as stack:
        yield stack


@pytest.fixture
def unused():
    layout = scratch.new_layout()
    yield layout
    scratch.remove(layout)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def counts_on(api, workspace, pid):
    command = f"kill -0 {pid} && rm /tmp/count && until test -s /tmp/count; do sleep 0.1; done"
    return run(api, workspace, command, timeout_s=30)["exit_code"] == 0


def answers(api):
    try:
        return api.get("/me").is_success
    except httpx.TransportError:
        return False


def test_client_env_is_private_and_names_no_other_server(stack):
    assert stat.S_IMODE(environment.client_file(stack.layout).stat().st_mode) == 0o600
    addresses = {name: value for name, value in stack.client_env.items() if name.endswith("_URL")}
    assert {"ROOST_URL", "E2B_API_URL", "DAYTONA_API_URL"} <= addresses.keys()
    assert all(address.startswith(stack.url) for address in addresses.values())


def test_only_the_worker_and_the_pressure_watcher_run_as_root(stack):
    assert [name for name in PROCESSES if Path(f"/proc/{stack.pid(name)}").stat().st_uid == 0] == ["worker", "pressure"]


@pytest.mark.parametrize("name", ["relay", "egress"])
def test_processes_that_handle_guest_bytes_get_no_secret(stack, name):
    environ = Path(f"/proc/{stack.pid(name)}/environ").read_text()
    assert stack.env["ROOST_SECRET_KEY"] not in environ and "DATABASE_URL" not in environ


def test_doctor_names_the_isolation_of_each_runtime(stack):
    done = stack.roost("doctor", f"--data-dir={stack.data_dir}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(re.findall(r"(\w+) +Isolation: ", done.stdout)) == {"container", "gvisor", "microvm"}


def test_a_second_up_on_the_same_folder_is_refused_and_harms_nothing(stack, api):
    done = stack.roost("up", f"--data-dir={stack.data_dir}", f"--port={free_port()}")
    assert done.returncode == 1 and "already running" in done.stderr
    assert answers(api)


def test_a_port_in_use_is_named(stack, unused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = stack.roost("up", f"--data-dir={unused.data_dir}", f"--port={port}")
    assert done.returncode == 1 and f"port {port}: Address already in use" in done.stderr


def test_a_folder_of_a_newer_format_is_left_alone(stack, unused):
    unused.data_dir.mkdir()
    (unused.data_dir / "format").write_text("99\n")
    done = stack.roost("up", f"--data-dir={unused.data_dir}", f"--port={free_port()}")
    assert done.returncode == 1 and "format '99'" in done.stderr
    assert not unused.secrets.exists()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--url=roost.example.com"], "give a scheme"),
        (["--url=https://example.com/roost"], "no path"),
        (["--preview-url=https://previews.example.com"], "give a wildcard"),
        (["--url=https://roost.example.com", "--preview-url=https://*.example.com"], "a domain of their own"),
        (["--url=https://example.com", "--preview-url=https://*.apps.example.com"], "a domain of their own"),
        (["--url=http://roost.example.com", "--preview-url=http://*.apps.example.com"], "a domain of their own"),
    ],
)
def test_bad_addresses_are_refused_before_anything_is_made(unused, flags, advice):
    result = CliRunner().invoke(cli.main, ["up", f"--data-dir={unused.data_dir}", *flags])
    assert result.exit_code == 2 and advice in result.output
    assert not unused.data_dir.exists()


def test_ctrl_c_suspends_workspaces_and_the_next_start_finds_them(own_stack):
    stack, key = own_stack, own_stack.api_key
    with stack.client() as api, temporary_workspace(api, runtime="gvisor") as workspace:
        counter = run(api, workspace, COUNTER)["stdout"].strip()
        pids = [stack.pid(name) for name in PROCESSES]
        assert stack.stop() == 0
        assert not any(map(is_alive, pids)) and not scratch.mounts_under(stack.data_dir)

        stack.start()
        assert "Building" not in stack.output and stack.api_key == key
        assert api.get(f"/workspaces/{workspace['id']}").json()["state"] == "suspended"
        assert counts_on(api, workspace, counter)


@pytest.mark.slow
def test_each_process_comes_back_after_a_kill_and_the_workspace_lives_on(own_stack):
    with own_stack.client() as api, temporary_workspace(api) as workspace:
        counter = run(api, workspace, COUNTER)["stdout"].strip()
        for name in PROCESSES:
            os.kill(old := own_stack.pid(name), signal.SIGKILL)
            eventually(lambda name=name, old=old: own_stack.pid(name) != old and is_alive(own_stack.pid(name)))
            eventually(lambda: answers(api), 90)
            eventually(lambda: counts_on(api, workspace, counter), 90)
        assert api.post(f"/workspaces/{workspace['id']}/suspend").json()["state"] == "suspended"


@pytest.mark.slow
def test_workspaces_outlive_a_kill_of_roost_up_itself(own_stack):
    with own_stack.client() as api, temporary_workspace(api) as workspace:
        counter = run(api, workspace, COUNTER)["stdout"].strip()
        own_stack.stop(signal.SIGKILL)
        own_stack.start()
        assert api.get(f"/workspaces/{workspace['id']}").json()["state"] == "running"
        assert counts_on(api, workspace, counter)
