"""The real SDK, set up by nothing but the stack's client.env."""

import secrets

import pytest
from daytona import CreateSandboxFromSnapshotParams, Daytona, DaytonaConfig

from tests.gateways import pointed_at


@pytest.fixture(scope="package")
def team(stack, new_team):
    team = new_team()
    with pointed_at(stack, "DAYTONA_", team.api_key):
        yield team


@pytest.fixture(scope="package")
def daytona(team):
    return Daytona()


@pytest.fixture
def with_key(stack):
    return lambda key: Daytona(DaytonaConfig(api_key=key, api_url=stack.client_env["DAYTONA_API_URL"]))


@pytest.fixture
def create(team, daytona):
    """Makes sandboxes that are deleted after the test, with their forks."""
    mark = secrets.token_hex(4)

    def create(kind=CreateSandboxFromSnapshotParams, logs=None, labels=(), **params):
        params = kind(labels={"test": mark, **dict(labels)}, **params)
        return daytona.create(params, timeout=240, **{"on_snapshot_create_logs": logs} if logs else {})

    yield create
    team.api.delete("/workspaces", params={"label": f"test={mark}"})


@pytest.fixture(scope="package")
def sandbox(daytona):
    sandbox = daytona.create(CreateSandboxFromSnapshotParams(env_vars={"GIVEN": "at create"}), timeout=240)
    yield sandbox
    sandbox.delete()
