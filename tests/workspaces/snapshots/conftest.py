import secrets

import pytest

from machines.runtimes.table import NAMES
from tests.support import run


class Client:
    """The REST API, with everything made under one label and deleted afterwards."""

    def __init__(self, api):
        self.api, self.labels = api, {"test": secrets.token_hex(4)}

    def post(self, path, status=(200, 201), **body):
        response = self.api.post(path, json=body)
        assert response.status_code in status, response.text
        return response.json()

    def refused(self, path, **body):
        return self.post(path, (403, 404, 409, 422, 503), **body)["code"]

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def delete(self, path):
        self.api.delete(path).raise_for_status()

    def workspace(self, runtime=None, **body):
        sized = {} if "snapshot" in body else {"runtime": runtime, "memory_mib": 256, "disk_gib": 2}
        return self.post("/workspaces", labels=self.labels, **sized | body)

    def volume(self, **body):
        return self.post("/volumes", labels=self.labels, **({} if "snapshot" in body else {"size_gib": 1}) | body)

    def act(self, workspace, action, **body):
        return self.post(f"/workspaces/{workspace['id']}/{action}", **body)

    def output(self, workspace, command):
        result = run(self.api, workspace, command)
        assert result["exit_code"] == 0, result
        return result["stdout"].strip()

    def shell(self, workspace, command):
        """In a lasting shell, whose variables exist in memory alone."""
        return self.act(workspace, "sessions/main/exec", command=command)["stdout"].strip()

    def clear(self):
        label = f"label=test={self.labels['test']}"
        self.delete(f"/workspaces?{label}&snapshots=true")
        for volume in self.get(f"/volumes?{label}")["items"]:
            self.delete(f"/volumes/{volume['id']}")


@pytest.fixture
def roost(api):
    client = Client(api)
    yield client
    client.clear()


@pytest.fixture
def other_team(new_team):
    team = new_team()
    client = Client(team.api)
    client.team = team
    yield client
    client.clear()


def on_runtimes(*always):
    """The others run with --all."""
    marks = {name: () if name in always else pytest.mark.slow for name in NAMES}
    return pytest.mark.parametrize("runtime", [pytest.param(name, marks=marks[name]) for name in NAMES])
