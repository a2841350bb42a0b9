"""Private networks."""

import pytest

from tests.networking.guests import CURL, Guest
from tests.support import eventually

SERVE = "echo -n hello >hello; (python3 -m http.server --bind :: 8000 &) >/dev/null 2>&1"


@pytest.mark.parametrize("kind", ["container", pytest.param("microvm", marks=pytest.mark.slow)])
def test_members_reach_each_other_by_name_and_nobody_else_does(new_guest, stack, kind):
    joined = {"mode": "none", "private_network": "backend"}
    server = new_guest(name="My DB", runtime=kind, memory_mib=256, network=joined)
    client = new_guest(network=joined)
    server.output(SERVE)
    by_address = f"http://[{server.api.get(f'{server.path}/network').json()['private_address']}]:8000"
    eventually(lambda: client.reaches("http://my-db:8000"), 60)
    assert client.reaches("http://my-db.internal:8000") and client.reaches(by_address)

    server.do("suspend")
    server.do("resume")
    eventually(lambda: client.reaches("http://my-db:8000"))

    [copy] = server.api.post(f"{server.path}/fork", json={"count": 1, "name": "copy"}).json()["items"]
    fork = Guest(server.api, copy)
    fork.output(f"{SERVE}; echo -n forked >hello")
    eventually(lambda: client.run(f"{CURL} http://copy:8000/hello")["stdout"] == "forked", 60)
    assert fork.reaches("http://my-db:8000")
    fork.api.delete(fork.path)

    stranger = new_guest(stack.new_team().api, network={"private_network": "backend"})
    for network in ("", "frontend"):
        client.set_network(mode="public", private_network=network)
        for outsider in (client, stranger):
            assert not outsider.reaches("http://my-db:8000") and not outsider.reaches(by_address, "--max-time 2")
    client.set_network(private_network="Backend")
    eventually(lambda: client.reaches(by_address))


def test_gvisor_cannot_join(api):
    refused = api.post("/workspaces", json={"runtime": "gvisor", "network": {"private_network": "backend"}})
    assert refused.status_code == 422 and "no network interface" in refused.text
