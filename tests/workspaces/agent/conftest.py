"""One workspace a runtime serves every test here that does not need its own."""

import secrets

import pytest

from tests.support import temporary_workspace
from tests.support.api import Workspace


@pytest.fixture(scope="package")
def shared(api):
    with temporary_workspace(api, memory_mib=512) as made:
        yield Workspace(api, made)


@pytest.fixture
def box(shared):
    """The shared container, seen from a folder of this test's own."""
    return shared.inside(f"/home/user/{secrets.token_hex(4)}")


@pytest.fixture(scope="package")
def shared_on_runtime(api, runtime, shared):
    if runtime == "container":
        yield shared
    else:
        with temporary_workspace(api, runtime=runtime, memory_mib=512) as made:
            yield Workspace(api, made)


@pytest.fixture
def any_box(shared_on_runtime):
    """Like `box`, on each runtime."""
    return shared_on_runtime.inside(f"/home/user/{secrets.token_hex(4)}")
