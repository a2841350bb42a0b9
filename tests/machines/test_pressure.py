"""The pressure watcher's decisions, on real control groups with no guest in them."""

import time

import pytest

from machines import cgroups
from machines.cgroups import Cgroup, Limits
from machines.pressure import guests, report, watcher
from machines.pressure.report import Hold, Report
from tests.support import eventually, scratch

LIMITS = Limits(cpu=1, memory_mib=32, max_processes=8)


@pytest.fixture
def layout():
    layout = scratch.new_layout()
    layout.sockets.mkdir(parents=True)
    layout.store.mkdir(parents=True)
    yield layout
    Cgroup(layout, "guest").remove()
    scratch.remove(layout)


def test_a_shortage_ends_on_a_host_that_never_reaches_the_higher_mark(monkeypatch):
    threshold, began = watcher.Threshold(512, 768), time.monotonic()
    assert not threshold.is_short(600, was_short=False) and threshold.is_short(500, was_short=False)
    assert threshold.is_short(600, was_short=True) and not threshold.is_short(800, was_short=True)
    monkeypatch.setattr(time, "monotonic", lambda: began + 90)
    assert not threshold.is_short(600, was_short=True)


def test_a_guest_from_the_top_of_the_hierarchy_is_let_go_after_it_has_booted_again(layout, monkeypatch):
    earlier = Cgroup(layout, "guest")
    earlier.path = earlier.name
    earlier.create(LIMITS)
    report.write(layout, Report(short_of_memory=True, holds={"guest": Hold.MEMORY}))
    watching = watcher.Watcher(layout)
    monkeypatch.setattr(cgroups, "available_bytes", lambda *_: 0)
    watching.look()
    assert earlier.is_held()
    monkeypatch.setattr(cgroups, "available_bytes", lambda *_: 2**40)
    earlier.remove()
    Cgroup(layout, "guest").create(LIMITS)
    watching.look()
    assert not report.read(layout).holds


def test_a_guests_cache_is_written_out_while_the_relay_is_down(layout, monkeypatch):
    flushed = []
    monkeypatch.setattr(guests, "flush_devices", lambda *_: flushed.append(True))
    Cgroup(layout, "guest").create(LIMITS)
    guest = guests.Guest(layout, "guest")
    guest.judge(report.Disk.FULL, 0, None)
    guest.tell()
    eventually(lambda: flushed, 10)
