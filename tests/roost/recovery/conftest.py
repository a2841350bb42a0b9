import secrets
import tempfile
from pathlib import Path

import pytest

from tests.roost.recovery import host
from tests.support.stack import Stack

METRICS_TOKEN = secrets.token_hex(16)


@pytest.fixture(scope="package")
def shared_victim():
    with host.own_stack(env={"ROOST_METRICS_TOKEN": METRICS_TOKEN}) as stack:
        yield stack


@pytest.fixture
def stack(shared_victim):
    """Not the session's, since these tests kill its processes."""
    if not shared_victim.running:
        shared_victim.start()
    host.wait_ready(shared_victim)
    return shared_victim


@pytest.fixture
def api(stack):
    with stack.client() as client:
        yield client


@pytest.fixture
def place():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder, "backup")


@pytest.fixture
def spare():
    """A stack that has not been started, on a folder that does not exist."""
    spare = Stack()
    yield spare
    spare.close()
