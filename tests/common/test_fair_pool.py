import threading

import pytest

from common.fair_pool import FairPool


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


def test_one_owner_cannot_take_every_thread(gate):
    pool = FairPool("test", threads=3, per_owner=2)
    stuck = [pool.submit("noisy", gate.wait) for _ in range(10)]
    assert pool.submit("quiet", lambda: 42).result(10) == 42
    gate.set()
    assert all(each.result(10) for each in stuck)


def test_owners_take_turns_and_each_keeps_its_order(gate):
    pool, order = FairPool("test", threads=1, per_owner=1), []
    pool.submit("a", gate.wait)
    jobs = [pool.submit(name[0], lambda name=name: order.append(name)) for name in ("a1", "a2", "a3", "b1", "b2", "c1")]
    gate.set()
    for job in jobs:
        job.result(10)
    assert order == ["b1", "c1", "a1", "b2", "a2", "a3"]


def test_a_job_that_fails_or_is_cancelled_gives_its_thread_back(gate):
    pool, ran = FairPool("test", threads=1, per_owner=1), []
    pool.submit("a", gate.wait)
    failing, cancelled = pool.submit("a", lambda: 1 / 0), pool.submit("a", lambda: ran.append(True))
    assert cancelled.cancel()
    gate.set()
    assert isinstance(failing.exception(10), ZeroDivisionError)
    assert pool.submit("a", lambda: ran).result(10) == []
