"""The table of runtimes is the only list of them."""

import ast
import re
import subprocess
import sys

import pytest

from machines.runtimes.table import ISOLATIONS, RUNTIME_OF, RUNTIMES
from roost.host.programs import CODE

# Tests and benchmarks choose runtimes by name, and the client installs without the server's code.
NOT_THE_SERVER = ("tests/", "benchmarks/", "client/", "roost_client/")
ORDINARY_WORDS = {"container"}


def spelled_names(source):
    """The runtimes whose name is a string, or a word in one. Docstrings may name anything."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    strings = [each for each in strings if isinstance(each, str)]
    words = {word for each in strings for word in re.findall(r"\w+", each)} - ORDINARY_WORDS
    return RUNTIMES.keys() & {*strings, *words}


@pytest.mark.parametrize(
    ("source", "found"),
    [("a = mode == 'container'", {"container"}), ("a = f'Use {b} or gvisor.'", {"gvisor"}), ("'gvisor'", set())],
)
def test_a_spelled_name_is_noticed(source, found):
    assert spelled_names(source) == found


def test_only_the_table_and_its_own_package_spell_a_runtimes_name():
    packages = [init.parent for init in CODE.glob("*/__init__.py")]
    files = {str(path.relative_to(CODE)): path for package in packages for path in package.rglob("*.py")}
    assert "guest/__main__.py" in files
    misplaced = [
        (file, name)
        for file, path in files.items()
        if not file.startswith((*NOT_THE_SERVER, "machines/runtimes/table.py"))
        for name in spelled_names(path.read_text())
        if not file.startswith(f"machines/runtimes/{name}/")
    ]
    assert misplaced == []


def test_reading_the_table_imports_no_runtime():
    script = "import sys, machines.runtimes.table; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=CODE, text=True).split()
    assert {row.implementation.partition(":")[0] for row in RUNTIMES.values()}.isdisjoint(loaded)


def test_each_isolation_has_one_runtime_and_a_rank_of_its_own():
    count = sum(len(row.isolations) for row in RUNTIMES.values())
    assert len(RUNTIME_OF) == len({isolation.rank for isolation in ISOLATIONS.values()}) == count
