import contextlib
import secrets

import pytest

from tests.support import temporary_workspace
from tests.terminals.client import Terminal, bearer, open_socket


@pytest.fixture(scope="module")
def workspace(api):
    with temporary_workspace(api) as workspace:
        yield workspace


@pytest.fixture
def name():
    return secrets.token_hex(4)


@pytest.fixture
def connect(stack):
    with contextlib.ExitStack() as opened:
        yield lambda path, headers=None, **query: Terminal(
            opened.enter_context(open_socket(stack, path, headers, **query))
        )


@pytest.fixture
def attach(stack, connect, workspace, name):
    """Opens this test's terminal, by default in the module's workspace and as the first admin."""

    def attach(workspace=workspace, name=name, key=stack.api_key, **query):
        return connect(f"/ws/workspaces/{workspace['id']}/terminals/{name}", bearer(key), **query)

    return attach


@pytest.fixture
def shell(attach):
    """This test's terminal, at its first prompt."""
    terminal = attach(cols=100, rows=30)
    terminal.shows("$ ")
    return terminal
