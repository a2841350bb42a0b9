"""What a workspace reaches, and what it does not. Each refusal is checked at the host that was not to be reached."""

import os
import signal
import socket

import pytest

from tests.networking.guests import ALLOWLIST, CURL
from tests.networking.sites import GREETING_PORT, git_over_ssh
from tests.networking.world import ALLOWED, INTERNAL, INTERNAL_V6, NAME_SERVER, OTHER, OTHER_V6, ROOST_HOST
from tests.support import eventually

FETCH = f"""
    set -e; cd $(mktemp -d)
    {CURL} http://allowed.test/hello https://allowed.test/hello https://six.allowed.test/hello; echo
    git clone -q https://allowed.test/sample.git; cat sample/README
    pip install -q --no-cache-dir --no-compile --index-url https://allowed.test/simple --target . sample \
        --cert /etc/ssl/certs/ca-certificates.crt --disable-pip-version-check; python3 sample.py
    echo 'deb [trusted=yes] http://allowed.test/debian ./' | sudo tee /etc/apt/sources.list >/dev/null
    sudo rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/* /usr/share/sample
    sudo apt-get update -qq --error-on=any >&2; sudo apt-get install -qq --reinstall sample >&2; cat /usr/share/sample
"""


def test_pip_apt_curl_and_git_fetch_before_and_after_suspend(guest):
    expected = ["hellohellohello", "from git", "from pip", "from apt"]
    assert guest.output(FETCH).splitlines() == expected
    assert guest.do("suspend")["state"] == "suspended"
    assert guest.output(FETCH).splitlines() == expected
    assert guest.logged(host="allowed.test", port=443, protocol="tls")["allowed"]


def test_nothing_arrives_at_a_host_that_is_not_allowed(guest, world):
    arrivals = world.other.host.watch()
    world.dns.asked.clear()
    for scheme, port in (("http", 80), ("https", 443)):
        for host in ("other.test", OTHER, f"[{OTHER_V6}]"):
            assert not guest.reaches(f"{scheme}://{host}", "--insecure")
        assert not guest.reaches(f"{scheme}://other.test", f"--connect-to ::{ALLOWED}:")
        # An allowed SNI or Host, sent to the other's address, leads to the allowed host or nowhere.
        guest.run(f"{CURL} --connect-to ::{OTHER}:{port} {scheme}://allowed.test/hello")
    assert not guest.reaches(f"http://{OTHER}", "--header 'Host: other.test' --noproxy '*'")
    assert "welcome" not in guest.run(guest.netcat(OTHER, GREETING_PORT), stdin="")["stdout"]
    guest.run(f"for to in {OTHER} {OTHER_V6}; do echo data >/dev/udp/$to/53; echo data >/dev/udp/$to/443; done")
    guest.run(f"getent hosts data.other.test; printf 'data' >/dev/udp/{NAME_SERVER}/53")

    assert guest.logged(host="other.test", allowed=False)["reason"] == "not_allowed"
    assert arrivals() == []
    assert set(world.dns.asked) <= {"allowed.test"}

    guest.api.post(f"{guest.path}/network/allow", json={"host": "Other.Test"}).raise_for_status()
    assert guest.reaches("https://other.test")
    assert arrivals()


def test_a_site_that_shares_an_allowed_address_stays_closed(guest, world):
    assert guest.reaches("http://allowed.test")
    world.allowed.requests.clear()
    assert not guest.reaches("https://neighbour.test", f"--connect-to ::{ALLOWED}:")
    assert not guest.reaches(f"https://{ALLOWED}", "--insecure")
    two = "GET /hello HTTP/1.1\r\nHost: allowed.test\r\n\r\nGET /hello HTTP/1.1\r\nHost: neighbour.test\r\n\r\n"
    answers = guest.output(guest.netcat("allowed.test", 80), stdin=two)
    assert "200 OK" in answers and "not on the workspace's allow list" in answers
    assert [request["headers"]["Host"] for request in world.allowed.requests] == ["allowed.test"]


@pytest.mark.parametrize("mode", ["allowlist", "public"])
def test_ranges_that_the_operator_has_not_opened_and_the_host_itself_are_closed(guest, world, mode):
    guest.set_network(mode=mode, allow=[*ALLOWLIST["allow"], INTERNAL, INTERNAL_V6, ROOST_HOST])
    arrivals = world.internal.host.watch()
    with socket.create_server((ROOST_HOST, 0)) as on_host:
        port = on_host.getsockname()[1]
        hosts = ["internal.allowed.test", "internal6.allowed.test", INTERNAL, f"[{INTERNAL_V6}]"]
        for host in [*hosts, f"roost.allowed.test:{port}", f"{ROOST_HOST}:{port}"]:
            assert not guest.reaches(f"http://{host}")
        on_host.setblocking(False)
        with pytest.raises(BlockingIOError):
            on_host.accept()
    assert arrivals() == []
    for host in ("internal.allowed.test", INTERNAL, ROOST_HOST):
        assert guest.logged(host=host, allowed=False)["reason"] == "closed_range"


def test_protocols_in_which_the_server_speaks_first(guest):
    assert guest.output(guest.netcat("allowed.test", GREETING_PORT), stdin="query\n") == "welcome\nQUERY"
    guest.set_network(allow=[f"{OTHER}/32"])
    assert guest.output(guest.netcat(OTHER, GREETING_PORT), stdin="query\n") == "welcome\nQUERY"


def test_git_over_ssh(guest, world):
    ssh = "ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    clone = f"cd $(mktemp -d); GIT_SSH_COMMAND='{ssh}' git clone -q git@allowed.test:sample.git && cat sample/README"
    with git_over_ssh(world.allowed.host.listen(22), world.files / "sample.git"):
        assert guest.output(clone) == "from git"
    assert guest.logged(host="allowed.test", port=22)["allowed"]


def test_modes_change_while_it_runs(guest):
    guest.set_network(mode="public", allow=[])
    assert guest.reaches("https://other.test") and guest.reaches(f"http://[{OTHER_V6}]")
    guest.set_network(deny=["other.test"])
    assert guest.reaches("https://allowed.test") and not guest.reaches("https://other.test")
    guest.set_network(mode="none")
    assert not guest.reaches("https://allowed.test") and not guest.reaches(f"http://{ALLOWED}")


def test_a_new_policy_ends_open_connections(guest):
    talk = f"rm -f heard; {guest.netcat('allowed.test', GREETING_PORT)} >heard"
    started = guest.api.post(f"{guest.path}/commands", json={"command": talk, "keep_stdin": True})
    assert started.status_code == 201, started.text
    command = f"{guest.path}/commands/{started.json()['id']}"
    eventually(lambda: guest.run("cat heard")["stdout"] == "welcome\n")
    guest.set_network(allow=[])
    guest.api.post(f"{command}/stdin", json={"stdin": "more\n", "close": True})
    guest.api.get(f"{command}/wait").raise_for_status()
    assert guest.output("cat heard") == "welcome"


def test_running_workspaces_follow_a_named_list(guest, api):
    api.put("/admin/network-lists/mirrors", json={"entries": ["\ufeffOther.test\r\n", ""]}).raise_for_status()
    guest.set_network(lists=["mirrors"])
    assert guest.reaches("http://other.test")
    api.delete("/admin/network-lists/mirrors").raise_for_status()
    eventually(lambda: not guest.reaches("http://other.test"))


def test_traffic_stops_while_the_proxy_does_and_returns_after_its_restart(guest, stack, world):
    arrivals, proxy = world.allowed.host.watch(), stack.pid("egress")
    os.kill(proxy, signal.SIGSTOP)
    try:
        arrivals()
        assert not guest.reaches(f"http://{ALLOWED}", "--header 'Host: allowed.test' --max-time 1")
        assert arrivals() == []
    finally:
        os.kill(proxy, signal.SIGKILL)
    eventually(lambda: guest.reaches("https://allowed.test"), 60)
    assert not guest.reaches("https://other.test")
