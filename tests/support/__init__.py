"""Helpers that tests import; the fixtures are in tests/conftest.py."""

import contextlib
import time


def eventually(check, timeout_s=30):
    """Call `check` until it returns something true without failing an assertion, and return that."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout_s} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def run(api, workspace, command, **body):
    """Exec a command in a workspace over REST, and return the result."""
    response = api.post(f"/workspaces/{workspace['id']}/exec", json={"command": command, **body})
    assert response.status_code == 200, response.text
    return response.json()


@contextlib.contextmanager
def temporary_workspace(api, **body):
    """A running workspace, on the fastest runtime unless `body` names another. For fixtures of any scope."""
    response = api.post("/workspaces", json={"runtime": "container", **body})
    assert response.status_code == 201, response.text
    try:
        yield response.json()
    finally:
        api.delete(f"/workspaces/{response.json()['id']}")
