from urllib.parse import urlsplit

import httpx
import pytest

from tests.previews import serve_site
from tests.support import eventually, temporary_workspace


class Site:
    """tests/previews/site.py, as a service on port 3000 of a team's workspace."""

    def __init__(self, stack, team, workspace):
        self.stack, self.team, self.api = stack, team, team.api
        self.id = workspace["id"]
        self.route = f"/workspaces/{self.id}"
        self.origin = f"http://3000-{self.id}.localhost:{stack.port}"

    def share(self, **body):
        return self.api.post(f"{self.route}/previews", json={"port": 3000, **body}).raise_for_status().json()

    def dialled(self, url, headers=None):
        """Only browsers and curl are sure to resolve *.localhost."""
        parts = urlsplit(url)
        return {
            "url": parts._replace(netloc=f"127.0.0.1:{self.stack.port}").geturl(),
            "headers": {"Host": parts.netloc, **(headers or {})},
            "timeout": 120,
            "trust_env": False,
        }

    def request(self, url, headers=None, method="GET", **options):
        return httpx.request(method, **self.dialled(url, headers), **options)

    def as_member(self, path, **options):
        return self.request(self.origin + path, {"Authorization": f"Bearer {self.team.api_key}"}, **options)

    def wait(self):
        eventually(lambda: self.as_member("/").status_code == 200, 120)

    def ask(self, action):
        return self.api.post(f"{self.route}/{action}").raise_for_status().json()


@pytest.fixture(scope="package")
def team(new_team):
    return new_team()


@pytest.fixture(scope="package")
def stranger(new_team):
    return new_team()


@pytest.fixture(scope="package")
def site(stack, team, runtime):
    with temporary_workspace(team.api, runtime=runtime) as workspace:
        site = Site(stack, team, workspace)
        serve_site(team.api, workspace)
        site.wait()
        yield site
