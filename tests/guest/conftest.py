"""Real guests behind the relay, with no Django."""

import contextlib
import itertools
import secrets
import time

import pytest

from machines import runtimes
from machines.artifacts import images
from machines.relay.client import Agent
from machines.runtimes.base import Spec

_slots = itertools.count(20_000)


class Guest(Agent):
    def __init__(self, layout, runtime):
        super().__init__(layout, f"guest-{secrets.token_hex(4)}")
        self.runtime = runtimes.runtime(layout, runtime)
        self.spec = Spec(self.machine_id, next(_slots), images.key_of("base"), memory_mib=256, disk_gib=2)
        self.services = []

    def ask(self, op, **args):
        return self.call_blocking(op, args, timeout_s=120)

    def run(self, command, **args):
        return self.ask("commands.run", command=command, **args)

    def output(self, command, **args):
        result = self.run(command, **args)
        assert result["exit_code"] == 0, result
        return result["stdout"].decode().strip()

    def start(self):
        self.runtime.start(self.spec)
        self.setup()

    def setup(self):
        self.ask(
            "setup",
            time=time.time(),
            id=self.machine_id,
            user="user",
            workdir="/home/user",
            env={"FROM_SETUP": "yes"},
            memory_mib=self.spec.memory_mib,
            max_processes=self.spec.max_processes,
            services=self.services,
        )

    def suspend(self):
        self.ask("quiesce")
        self.runtime.suspend(self.spec)


@contextlib.contextmanager
def running(layout, runtime):
    guest = Guest(layout, runtime)
    try:
        guest.runtime.create(guest.spec)
        guest.start()
        yield guest
    finally:
        guest.runtime.destroy(guest.machine_id)


@pytest.fixture(scope="session")
def guest(host, runtime):
    with running(host, runtime) as guest:
        yield guest


@pytest.fixture
def own_guest(host, runtime):
    """For tests that ruin it, or need it quiet."""
    with running(host, runtime) as guest:
        yield guest


@pytest.fixture
def name():
    return f"n{secrets.token_hex(4)}"
