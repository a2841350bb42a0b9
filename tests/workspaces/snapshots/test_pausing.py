import threading
import time
from contextlib import suppress

import pytest

from machines import store
from machines.errors import GuestUnreachable
from tests.guest.conftest import Guest, running

MOMENTS = 40


@pytest.mark.slow
def test_a_request_at_any_moment_of_a_gvisor_save_leaves_the_copy_able_to_answer(host):
    """The worker asks for metrics whenever it likes. With epoll in the agent, some copies never answer again."""

    def ping():
        with suppress(GuestUnreachable):
            parent.ask("ping")

    def timed_copy(request_after_s):
        parent.ask("quiesce")
        began = time.monotonic()
        request = threading.Timer(request_after_s, ping)
        request.start()
        with parent.runtime.paused(parent.spec):
            took_s = time.monotonic() - began
            assert parent.runtime.copy(parent.spec, folder)
        request.cancel()
        parent.setup()
        return took_s

    folder, save_s = host.snapshot("pausing"), 0
    with running(host, "gvisor") as parent:
        for moment in range(MOMENTS):
            save_s, child = timed_copy(save_s * moment / MOMENTS), Guest(host, "gvisor")
            try:
                child.runtime.create(child.spec, folder)
                assert not child.runtime.start(child.spec).booted
            finally:
                child.runtime.destroy(child.machine_id)
                store.remove(folder)
