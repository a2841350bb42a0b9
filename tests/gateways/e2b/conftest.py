"""The real SDKs, set up by nothing but the stack's client.env."""

import secrets

import pytest
from e2b import Sandbox

from tests.gateways import pointed_at


@pytest.fixture(scope="package")
def team(stack, new_team):
    team = new_team()
    with pointed_at(stack, "E2B_", team.api_key):
        yield team


@pytest.fixture
def create(team):
    """Makes sandboxes that are killed after the test, with their forks."""
    labels = {"test": secrets.token_hex(4)}
    yield lambda *args, metadata=(), **options: Sandbox.create(*args, metadata=labels | dict(metadata), **options)
    team.api.delete("/workspaces", params={"label": f"test={labels['test']}"})


@pytest.fixture(scope="package")
def sandbox(team):
    with Sandbox.create(timeout=3600, envs={"GIVEN": "at create"}) as sandbox:
        yield sandbox
