"""The contract that every runtime keeps, through REST. Tests share one workspace a runtime unless they damage it."""

import contextlib

import pytest

from tests.support import temporary_workspace
from tests.support.api import Workspace, ok

SMALL = {"memory_mib": 512, "disk_gib": 1, "idle_timeout_s": 0}


@contextlib.contextmanager
def temporary_volume(api):
    volume = ok(api.post("/volumes", json={"size_gib": 1}))["id"]
    try:
        yield volume
    finally:
        api.delete(f"/volumes/{volume}")


@pytest.fixture(scope="session")
def capabilities(api, runtime):
    return next(each["capabilities"] for each in ok(api.get("/runtimes"))["items"] if each["runtime"] == runtime)


@pytest.fixture(scope="module")
def box(api, runtime):
    """With a volume at /data."""
    with (
        temporary_volume(api) as volume,
        temporary_workspace(api, runtime=runtime, volumes=[{"volume": volume}], env={"B": "new"}, **SMALL) as made,
    ):
        yield Workspace(api, made)


@pytest.fixture
def volume(api):
    """Name it before `new_box`, so that it is deleted after the workspaces that have it."""
    with temporary_volume(api) as volume:
        yield volume


@pytest.fixture
def new_box(api, runtime, make_workspace):
    return lambda **body: Workspace(api, make_workspace(**{"runtime": runtime, **SMALL, **body}))
