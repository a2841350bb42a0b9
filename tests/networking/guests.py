"""A workspace as these tests use it."""

import pytest

from machines.runtimes.table import NAMES
from tests.support import eventually, run

RUNTIMES = [pytest.param(name, marks=() if name == "container" else pytest.mark.slow) for name in sorted(NAMES)]
"""Not the `runtime` fixture, by which pytest would sort tests out of this package and start its stack anew."""
ALLOWLIST = {"mode": "allowlist", "allow": ["allowed.test", "*.allowed.test"]}
CURL = "curl --silent --show-error --fail-with-body --max-time 30"


class Guest:
    def __init__(self, api, workspace):
        self.api, self.workspace = api, workspace
        self.path = f"/workspaces/{workspace['id']}"
        self.has_interface = workspace["runtime"] != "gvisor"

    def trusting(self, world):
        self.output("cat >>/etc/ssl/certs/ca-certificates.crt", user="root", stdin=world.certificate.read_text())
        return self

    def run(self, command, **body):
        return run(self.api, self.workspace, command, **{"timeout_s": 200} | body)

    def output(self, command, **body):
        result = self.run(command, **body)
        assert result["exit_code"] == 0, result["stdout"] + result["stderr"]
        return result["stdout"].strip()

    def reaches(self, url, flags=""):
        return self.run(f"{CURL} {flags} {url}/hello")["stdout"] == "hello"

    def netcat(self, host, port):
        """The command for a plain TCP connection, which on gVisor has to ask the proxy."""
        return f"nc -N {host} {port}" if self.has_interface else f"/.roost/bin/run guest.network.tunnel {host} {port}"

    def do(self, action):
        return self.api.post(f"{self.path}/{action}").raise_for_status().json()

    def set_network(self, **network):
        response = self.api.patch(self.path, json={"network": network})
        assert response.status_code == 200, response.text

    def logged(self, **wanted):
        """Wait for a line of the connection log."""

        def find():
            lines = self.api.get(f"{self.path}/connections").json()["items"]
            found = [line for line in lines if wanted.items() <= line.items()]
            assert found, lines
            return found[0]

        return eventually(find)
