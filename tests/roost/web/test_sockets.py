"""How many sockets a Roost takes, when it was started from a shell with few descriptors."""

import json
import re
import sys
from pathlib import Path

import asyncssh
import pytest
from websockets.exceptions import InvalidStatus

from roost_client import Roost
from roost_client.errors import RateLimited
from tests.support import eventually, temporary_workspace
from tests.support.stack import Stack
from tests.terminals.client import Terminal, bearer, open_socket

pytestmark = pytest.mark.heavy

LIMIT = 8


@pytest.fixture(scope="module")
def stack():
    from_a_shell = ("prlimit", "--nofile=1024:", sys.executable, "-m", "roost")
    with Stack({"ROOST_TEAM_CONNECTIONS": str(LIMIT)}, roost=from_a_shell) as stack:
        yield stack


@pytest.fixture(scope="module")
def route(stack):
    with stack.client() as api, temporary_workspace(api) as workspace:
        yield f"/ws/workspaces/{workspace['id']}"


@pytest.mark.parametrize("name", ["web", "ssh", "worker", "relay", "egress", "postgres"])
def test_each_process_may_open_many_files(stack, name):
    soft, hard = re.search(r"open files +(\d+) +(\d+)", Path(f"/proc/{stack.pid(name)}/limits").read_text()).groups()
    assert int(soft) == int(hard) > 1024


def test_a_team_at_its_limit_of_sockets_is_told_so_and_others_go_on(stack, route):
    def opens():
        try:
            return open_socket(stack, f"{route}/terminals/main", bearer(stack.api_key)).close() is None
        except InvalidStatus:
            return False

    other = stack.new_team()
    sockets = [open_socket(stack, f"{route}/terminals/main", bearer(stack.api_key)) for _ in range(LIMIT)]
    for path in ("terminals/other", "exec", "ports/80"):
        with pytest.raises(InvalidStatus) as refused:
            open_socket(stack, f"{route}/{path}", bearer(stack.api_key))
        response = refused.value.response
        assert (response.status_code, response.headers["Retry-After"]) == (429, "5")
        assert json.loads(response.body)["code"] == "too_many_sockets"
    with Roost(stack.url, stack.api_key) as sdk:
        workspace = sdk.workspaces.get(route.rpartition("/")[2])  # requests have a count of their own
        with pytest.raises(RateLimited, match="sockets"):
            workspace.socket("/exec")
    with (
        temporary_workspace(other.api) as own,
        open_socket(stack, f"/ws/workspaces/{own['id']}/terminals/main", bearer(other.api_key)) as socket,
    ):
        Terminal(socket).shows("$ ")
    for socket in sockets:
        socket.close()
    eventually(opens)


async def test_a_team_has_the_same_limit_on_ssh_sessions(stack, route):
    key = asyncssh.generate_private_key("ssh-ed25519")
    with stack.client() as api:
        api.post("/ssh-keys", json={"name": "k", "public_key": key.export_public_key().decode()}).raise_for_status()
    login = {"username": route.rpartition("/")[2], "client_keys": [key], "known_hosts": None, "config": None}
    async with asyncssh.connect("127.0.0.1", stack.ssh_port, agent_path=None, **login) as connection:
        for session in [await connection.create_process("echo up; cat") for _ in range(LIMIT)]:
            assert await session.stdout.readline() == "up\n"
        refused = await connection.run("true")
    assert refused.exit_status == 255 and f"at most {LIMIT} SSH sessions" in refused.stderr


def test_a_message_of_the_wrong_shape_is_refused(stack, route):
    with open_socket(stack, f"{route}/exec", bearer(stack.api_key)) as socket:
        socket.send(json.dumps(dict.fromkeys(range(100_000), 0)))
        assert json.loads(socket.recv(60))["code"] == "too_large"
