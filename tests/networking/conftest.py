"""These tests have a stack of their own, whose host is a namespace in a `World`."""

import pytest

from tests.networking import sites
from tests.networking.guests import ALLOWLIST, RUNTIMES, Guest
from tests.networking.world import World, build_images
from tests.support import temporary_workspace


@pytest.fixture(scope="package")
def world():
    build_images()
    with World() as world:
        sites.publish(world.files)
        yield world


@pytest.fixture(scope="package")
def stack(world):
    with world.stack() as stack:
        yield stack


@pytest.fixture(scope="package")
def api(stack):
    with stack.client() as client:
        yield client


@pytest.fixture(scope="module", params=RUNTIMES)
def shared_guest(request, api, world):
    with temporary_workspace(api, runtime=request.param, memory_mib=512, network=ALLOWLIST) as workspace:
        yield Guest(api, workspace).trusting(world)


@pytest.fixture
def guest(shared_guest, stack):
    """On each runtime, with an allow list for allowed.test and the names below it."""
    shared_guest.set_network(**ALLOWLIST, deny=[], lists=[], secrets=[])
    return shared_guest


@pytest.fixture
def new_guest(api, make_workspace, world, stack):
    return lambda api=api, **body: Guest(api, make_workspace(api, **body)).trusting(world)
