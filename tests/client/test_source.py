"""What holds for the client's code as a whole."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from roost.host.programs import CODE

PACKAGE = CODE / "client/roost_client"
TYPED = """
from roost_client import AsyncRoost, Roost

box = Roost().workspaces.create(cpu=2)
text: str = box.exec("true").stdout
Roost().workspaces.create(cpu="2")  # type: ignore[arg-type]
box.exec("true", timeot_s=1)  # type: ignore[call-arg]
box.exec("true").stdot  # type: ignore[attr-defined]

async def main() -> int:
    box = await AsyncRoost().workspaces.create()
    box.exec("true").stdout  # type: ignore[attr-defined]
    return [entry.size_bytes async for entry in box.files.list()][0]
"""


def dependencies(folder):
    return set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])


def test_the_sync_client_is_current(tmp_path):
    subprocess.run([sys.executable, CODE / "scripts/generate-sync", tmp_path], check=True)
    fresh, kept = ({path.name: path.read_text() for path in at.glob("[!_]*.py")} for at in (tmp_path, PACKAGE / "sync"))
    assert fresh and fresh == kept, "Run scripts/generate-sync"


def test_the_client_declares_what_it_imports_and_the_server_does_too():
    nodes = [node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    outside = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"roost_client"}
    providers = packages_distributions()
    declared = dependencies(CODE / "client")
    assert {providers[name][0] for name in outside} == {re.match(r"[\w-]+", each)[0] for each in declared}
    assert declared <= dependencies(CODE)


def test_every_module_loads_without_what_only_unix_has(logged_out):
    program = """if True:
        import pkgutil, sys
        sys.modules.update(dict.fromkeys(["termios", "tty", "pty", "fcntl", "pwd", "grp", "resource"]))
        import roost_client.cli
        for module in pkgutil.walk_packages(roost_client.__path__, "roost_client."):
            if module.name != "roost_client.__main__":
                __import__(module.name)
        print(roost_client.__file__)
        roost_client.cli.main(["shell", "--help"])
    """
    said = subprocess.check_output([sys.executable, "-c", program], env=logged_out.env, cwd="/", text=True)
    assert said.startswith(f"{CODE}/") and "Usage:" in said


def test_every_public_method_has_a_docstring():
    for path in PACKAGE.glob("aio/*.py"):
        for owner in ast.parse(path.read_text()).body:
            for node in [owner, *owner.body] if isinstance(owner, ast.ClassDef) else []:
                assert getattr(node, "name", "_").startswith("_") or ast.get_docstring(node), (path, node.name)


@pytest.mark.slow
def test_a_type_checker_knows_both_clients(tmp_path):
    (tmp_path / "program.py").write_text(TYPED)
    (tmp_path / "roost_client").symlink_to(PACKAGE)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
