"""Archive objects go through a process of their own, which yields to all others."""

import os
import subprocess
import sys

import pytest

from machines.archive import ArchiveError, background
from machines.layout import Layout
from roost.host.programs import CODE


@pytest.fixture(autouse=True)
def own_code(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CODE))


def test_a_file_goes_there_and_back_and_a_failure_keeps_its_message(tmp_path):
    (tmp_path / "file").write_bytes(content := os.urandom(100_000))
    (layout := Layout(tmp_path)).store.mkdir()
    background.save(url := str(tmp_path / "store"), "volumes/a", tmp_path / "file")
    background.load(layout, url, "volumes/a", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == content
    with (tmp_path / "open").open("w+b") as opened:
        background.load_file(layout, url, "volumes/a", "file", opened.fileno())
        assert opened.read() == content
    with pytest.raises(ArchiveError, match="The archive store lacks volumes/b"):
        background.load(layout, url, "volumes/b", tmp_path / "other")


def test_a_module_runs_at_the_lowest_priority_from_its_first_line(tmp_path):
    (tmp_path / "probe.py").write_text("import os, sys; print(os.nice(0), os.getsid(0) == os.getpid(), *sys.argv[1:])")
    printed = subprocess.check_output([sys.executable, "-m", "machines.yielding", "probe", "a"], cwd=tmp_path)
    assert printed == b"19 True a\n"
