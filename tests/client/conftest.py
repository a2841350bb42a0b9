"""The SDK, and the command as a process of its own where the server's code and libraries cannot even be imported."""

import json
import subprocess
import sys

import pytest

from roost.host.programs import CODE
from roost_client import Roost
from tests.support import scratch, temporary_workspace

LAPTOP = """
import sys
sys.modules.update(dict.fromkeys(["django", "celery", "psycopg", "redis", "daphne", "qemu", "pydantic", "mcp"]))
sys.modules.update(dict.fromkeys(["roost", "common", "gateways", "guest", "machines"]))
from roost_client.cli import main
main(prog_name="roost")
"""


class Client:
    def __init__(self, home, **env):
        inherited = {name: value for name, value in scratch.clean_environment().items() if "proxy" not in name.lower()}
        self.env = inherited | {"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config"), "TERM": "xterm"}
        self.env |= {"PYTHONPATH": str(CODE)} | env

    def argv(self, *arguments):
        return [sys.executable, "-c", LAPTOP, *map(str, arguments)]

    def run(self, *arguments, stdin=b"", **env):
        return subprocess.run(self.argv(*arguments), input=stdin, env=self.env | env, capture_output=True, timeout=240)

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def failure(self, *arguments, code=1, **options):
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stdout) == (code, b"") and b"Traceback" not in done.stderr, done.stderr.decode()
        return done.stderr.decode()


@pytest.fixture
def roost(stack, tmp_path):
    return Client(tmp_path, ROOST_URL=stack.url, ROOST_API_KEY=stack.api_key)


@pytest.fixture
def logged_out(tmp_path):
    return Client(tmp_path)


@pytest.fixture(scope="package")
def workspace(api):
    with temporary_workspace(api, name="cli [red]é #1", labels={"note": "\x1b[2J"}) as workspace:
        yield workspace


@pytest.fixture
def name(workspace):
    return workspace["name"]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(variable, "*")


@pytest.fixture
def sdk(stack):
    with Roost(stack.url, stack.api_key) as sdk:
        yield sdk


@pytest.fixture
def box(sdk, workspace):
    return sdk.workspaces.get(workspace["id"])
