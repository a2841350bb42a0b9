"""The real SDKs, set up by nothing but the stack's client.env."""

import os
import secrets
from unittest import mock

import pytest
from e2b import Sandbox

from tests.support.stack import Stack


def settings_of(stack: Stack, api_key: str) -> dict[str, str]:
    ours = {name: value for name, value in stack.client_env.items() if name.startswith("E2B_")}
    others = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return (
        {name: value for name, value in others.items() if not name.startswith("E2B_")} | ours | {"E2B_API_KEY": api_key}
    )


@pytest.fixture(scope="package")
def team(stack, new_team):
    team = new_team()
    with mock.patch.dict(os.environ, settings_of(stack, team.api_key), clear=True):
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
