"""Roost installed outside the checkout. These fetch its dependencies from the package index."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from roost.host.programs import CODE
from tests.support import run, temporary_workspace
from tests.support.stack import Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    call(sys.executable, "-m", "uv", "--native-tls", *arguments, cwd=cwd)


@pytest.fixture
def folder():
    """Closed to other users, as root's home is."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)


def wheel(folder):
    uv("build", "--wheel", f"--out-dir={folder}", cwd=CODE)
    return next(folder.glob("roost-*.whl"))


def git_url(folder):
    """Of the files as they are now, committed or not."""
    source = folder / "source"
    tracked = call("git", "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard", cwd=CODE)
    for name in filter(None, tracked.split("\0")):
        if (CODE / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CODE / name, source / name)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit --message=Test"):
        call("git", *command.split(), cwd=source)
    return f"git+file://{source}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_roost_serves_its_pages_and_runs_a_workspace(folder, package):
    uv("venv", f"--python={sys.executable}", "venv", cwd=folder)
    pins = f"--constraint={CODE}/requirements/run.txt"
    uv("pip", "install", "--python=venv", "--compile-bytecode", pins, package(folder), cwd=folder)

    with Stack(roost=[folder / "venv/bin/roost"], cwd=folder) as stack, stack.client() as api:
        assert Path(stack.env["PYTHONPATH"]).is_relative_to(folder)
        with httpx.Client(base_url=stack.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
            assets = re.findall(r'"(/static/[^"]+)"', browser.get("/").text)
            assert assets and all(browser.get(asset).is_success for asset in assets)
        with temporary_workspace(api, runtime="microvm") as workspace:
            assert run(api, workspace, "echo hello")["stdout"] == "hello\n"
