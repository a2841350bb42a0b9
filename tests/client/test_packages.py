"""The server and the client installed outside the checkout. These fetch its dependencies from the package index."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from roost.cli import main
from roost.host.programs import CODE
from roost_client.cli import COMMANDS
from tests.support import run, scratch, temporary_workspace
from tests.support.stack import Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CONTRACT = """
from roost_client import Roost

with Roost().workspaces.create() as box:
    print(box.exec("echo hi").stdout, end="")
    box.delete()
"""


def call(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return call(sys.executable, "-m", "uv", "--native-tls", *arguments, cwd=cwd)


@pytest.fixture
def folder():
    """Closed to other users, as root's home is."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)


def wheels(folder):
    """The server's and the client's, each built by way of its sdist."""
    for source in (CODE, CODE / "client"):
        uv("build", f"--out-dir={folder}", cwd=source)
    return next(folder.glob("roost-*.whl")), next(folder.glob("roost_client-*.whl"))


def git_urls(folder):
    """Of the files as they are now, committed or not."""
    source = folder / "source"
    tracked = call("git", "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard", cwd=CODE)
    for name in filter(None, tracked.split("\0")):
        if (CODE / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CODE / name, source / name, follow_symlinks=False)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit --message=Test"):
        call("git", *command.split(), cwd=source)
    return f"git+file://{source}", f"git+file://{source}#subdirectory=client"


def install(venv, package):
    """Into a virtual environment, which is made if need be. Returns the names of all that it then holds."""
    uv("venv", "--allow-existing", f"--python={sys.executable}", venv, cwd=venv.parent)
    pins = f"--constraint={CODE}/requirements/run.txt"
    uv("pip", "install", f"--python={venv}", "--compile-bytecode", pins, package, cwd=venv.parent)
    return {each["name"] for each in json.loads(uv("pip", "list", f"--python={venv}", "--format=json", cwd=venv))}


def commands(venv):
    return set(
        re.findall(r"^  ([a-z-]+)  ", call(venv / "bin/roost", "--help", cwd=venv).partition("Commands:")[2], re.M)
    )


@pytest.mark.parametrize("packages", [wheels, git_urls])
def test_an_installed_roost_runs_a_workspace_for_an_installed_client(folder, packages):
    server_package, client_package = packages(folder)
    server, laptop = folder / "server", folder / "laptop"
    assert "roost-client" not in install(server, server_package)
    on_laptop = install(laptop, client_package)
    assert len(on_laptop) <= 20 and not on_laptop & {"django", "roost"}
    assert next(laptop.glob("lib/*/site-packages/roost_client/py.typed"), None)
    assert commands(server) == set(main.commands)
    assert commands(laptop) == {command.name for command in COMMANDS}

    with Stack(roost=[server / "bin/roost"], cwd=folder) as stack, stack.client() as api:
        assert Path(stack.env["PYTHONPATH"]).is_relative_to(folder)
        with httpx.Client(base_url=stack.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
            assets = re.findall(r'"(/static/[^"]+)"', browser.get("/").text)
            assert assets and all(browser.get(asset).is_success for asset in assets)
        env = scratch.clean_environment() | stack.client_env | {"PYTHONPATH": ""}
        with temporary_workspace(api, runtime="microvm") as workspace:
            assert run(api, workspace, "echo hello")["stdout"] == "hello\n"
            assert call(laptop / "bin/roost", "exec", "-n", workspace["name"], "echo hi", cwd=folder, env=env) == "hi\n"
        assert call(laptop / "bin/python", "-c", CONTRACT, cwd=folder, env=env) == "hi\n"
        assert api.get("/workspaces").json()["items"] == []

    for venv, other_package in ((server, client_package), (laptop, server_package)):
        assert install(venv, other_package) >= {"roost", "roost-client"}
        assert commands(venv) == set(main.commands)
