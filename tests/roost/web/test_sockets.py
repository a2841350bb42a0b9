"""How many sockets a Roost takes, when it was started from a shell with few descriptors."""

import json
import re
import sys
from pathlib import Path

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


def test_a_message_of_the_wrong_shape_is_refused(stack, route):
    with open_socket(stack, f"{route}/exec", bearer(stack.api_key)) as socket:
        socket.send(json.dumps(dict.fromkeys(range(100_000), 0)))
        assert json.loads(socket.recv(60))["code"] == "too_large"
