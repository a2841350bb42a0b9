"""The freezer that a runtime shares with the pressure watcher, and groups that an earlier release made."""

import fcntl
import subprocess

import pytest

from machines import cgroups, linux
from machines.cgroups import Cgroup, Limits
from tests.support import eventually, scratch


@pytest.fixture
def layout():
    layout = scratch.new_layout()
    layout.sockets.mkdir(parents=True)
    yield layout
    Cgroup(layout, "guest").remove()
    scratch.remove(layout)


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


def start(group, process):
    group.create(Limits(cpu=1, memory_mib=32, max_processes=8))
    group.add(process.pid)
    return group


def test_the_end_of_a_hold_does_not_thaw_a_guest_that_was_suspended_meanwhile(sleeper, layout):
    group = start(Cgroup(layout, "guest"), sleeper)
    assert group.hold() and eventually(group.is_frozen)
    group.freeze()
    assert not group.hold() and group.release_hold() and group.is_frozen()


def test_a_guest_is_not_held_while_its_memory_is_being_saved(sleeper, layout):
    group = start(Cgroup(layout, "guest"), sleeper)
    assert group.hold()
    with group.exempt():
        assert group.is_exempt() and not group.hold() and not group.is_frozen()
    assert group.hold()


def test_a_container_that_locks_its_groups_folder_is_still_held(sleeper, layout):
    group = start(Cgroup(layout, "guest"), sleeper)
    with linux.opened(group.folder("freezer")) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        assert not group.is_exempt() and group.hold()
        group.thaw()


def test_the_kernels_caches_of_names_and_inodes_do_not_count_as_held(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "unified", lambda: True)
    (tmp_path / "memory.current").write_text("1000\n")
    counts = {"active_file": 100, "inactive_file": 200, "slab_reclaimable": 400, "file_dirty": 1, "file_writeback": 2}
    (tmp_path / "memory.stat").write_text("".join(f"{name} {count}\n" for name, count in counts.items()))
    assert cgroups.memory_use(tmp_path) == cgroups.MemoryUse(held_bytes=300, unwritten_bytes=3)


def test_a_guest_at_the_top_of_the_hierarchy_is_found_and_removed(sleeper, layout):
    earlier = Cgroup(layout, "guest")
    earlier.path = earlier.name
    start(earlier, sleeper)
    assert cgroups.machine_ids(layout) == {"guest"} and Cgroup(layout, "guest").pids() == [sleeper.pid]
    Cgroup(layout, "guest").remove()
    assert not cgroups.machine_ids(layout)
