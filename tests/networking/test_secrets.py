"""A bound secret reaches its domains, and is never in the workspace."""

import base64
import json
import secrets
import subprocess

import pytest

from tests.networking.guests import CURL
from tests.support import eventually

SEND = f'{CURL} --header "Authorization: Bearer $TOKEN"'


@pytest.fixture
def value(api, guest):
    """Of the secret TOKEN, which `guest` has, bound to two of the names that it may reach."""
    value = f"key-{secrets.token_hex(16)}"
    body = {"name": "TOKEN", "value": value + "\r\n", "domains": ["api.allowed.test", "forged.allowed.test"]}
    api.post("/secrets", json=body).raise_for_status()
    guest.set_network(secrets=["TOKEN"])
    yield value
    api.delete("/secrets/TOKEN")


def last_login(world):
    return world.allowed.requests[-1]["headers"]["Authorization"]


def files_holding(text, *places):
    """tar leaves out the holes of sparse disks, which grep would spend a minute on."""
    search = """find "$@" -type f | while read -r file; do
        tar --sparse -cPf - "$file" 2>/dev/null | LC_ALL=C grep -qaF -e "$0" && echo "$file"; done"""
    return subprocess.run(["sh", "-c", search, text, *places], capture_output=True, text=True).stdout.split()


def test_the_host_receives_the_value_and_the_guest_never_holds_it(guest, value, world, stack, api):
    placeholder = guest.output("echo $TOKEN")
    guest.output(f"{SEND} https://api.allowed.test/echo >answer; (exec -a $TOKEN sleep 600 &) >/dev/null 2>&1")
    assert last_login(world) == f"Bearer {value}"
    assert json.loads(guest.output("cat answer"))["headers"]["Authorization"] == "Bearer " + "*" * len(value)
    environments = guest.run("env; cat /proc/[0-9]*/environ", user="root")["stdout"]
    assert placeholder in environments and value not in environments

    guest.output("echo $TOKEN >placeholder")
    suspended = guest.do("suspend")
    machine = stack.layout.machine(guest.workspace["id"])
    # Finding the placeholder shows that the search sees into the disk, and into the memory where that is saved.
    with_placeholder = files_holding(placeholder, machine)
    assert str(machine / "root.img") in with_placeholder
    assert len(with_placeholder) > 1 or suspended["memory"] == "resident"
    assert files_holding(value, machine, stack.layout.logs, stack.data_dir / "postgres") == []
    for route in ("/secrets", "/secrets/TOKEN", guest.path, f"{guest.path}/connections"):
        assert value not in api.get(route).raise_for_status().text

    guest.output(f"{SEND} https://api.allowed.test/echo")
    assert last_login(world) == f"Bearer {value}"


def test_git_and_python_send_it_with_no_setting_of_their_own(guest, value, world):
    guest.output(f"{CURL} --user me:$TOKEN https://api.allowed.test/echo?key=$TOKEN")
    assert last_login(world) == "Basic " + base64.b64encode(f"me:{value}".encode()).decode()
    assert world.allowed.requests[-1]["path"] == f"/echo?key={value}"
    guest.output('git -c http.extraHeader="Authorization: git $TOKEN" ls-remote https://api.allowed.test/sample.git')
    assert last_login(world) == f"git {value}"
    guest.output("""python3 -c "import urllib.request as u; u.urlopen('https://api.allowed.test/echo?$TOKEN')" """)
    assert world.allowed.requests[-1]["path"] == f"/echo?{value}"


def test_it_goes_nowhere_else(guest, value, world):
    world.allowed.requests.clear()
    guest.output(f"{SEND} https://allowed.test/echo http://allowed.test/echo")
    assert "Host is not the name" in guest.run(f"{SEND} -H 'Host: allowed.test' https://api.allowed.test/")["stdout"]
    assert "could not be verified" in guest.run(f"{SEND} https://forged.allowed.test/echo")["stdout"]
    assert len(world.allowed.requests) == 2 and value not in str(world.allowed.requests)


def test_it_goes_over_plain_http_only_once_its_owner_says_so(guest, value, world, api):
    world.allowed.requests.clear()
    for way in (f"{SEND} http://api.allowed.test/echo", f"{CURL} --user me:$TOKEN http://api.allowed.test/echo"):
        assert "only over HTTPS" in guest.run(way)["stdout"]
    guest.output(f"{CURL} http://api.allowed.test/echo")
    assert len(world.allowed.requests) == 1 and value not in str(world.allowed.requests)

    assert api.patch("/secrets/TOKEN", json={"allow_http": True}).json()["allow_http"]
    eventually(lambda: guest.run(f"{SEND} http://api.allowed.test/echo")["exit_code"] == 0)
    assert last_login(world) == f"Bearer {value}"


def test_tls_is_ended_for_bound_domains_only(guest, value, world):
    only_real = "--cacert /dev/stdin --capath /nonexistent"
    for host, exit_code in (("allowed.test", 0), ("api.allowed.test", 60)):
        result = guest.run(f"{CURL} {only_real} https://{host}/hello", stdin=world.certificate.read_text())
        assert result["exit_code"] == exit_code


def test_a_new_value_needs_no_restart_and_a_deleted_one_is_gone(guest, value, world, api):
    send = f"TOKEN={guest.output('echo $TOKEN')}; {SEND} https://api.allowed.test/echo"
    api.patch("/secrets/TOKEN", json={"value": "second"}).raise_for_status()
    eventually(lambda: guest.output(send) and last_login(world) == "Bearer second")
    api.delete("/secrets/TOKEN").raise_for_status()
    eventually(lambda: guest.output(send) and last_login(world).startswith("Bearer roost_secret_"))
    eventually(lambda: guest.output("echo $TOKEN") == "")


def test_an_unbound_secret_is_a_variable_of_its_own_team(stack, new_guest, api):
    team = stack.new_team()
    team.api.post("/secrets", json={"name": "PLAIN", "value": "two\nlines", "all_workspaces": True}).raise_for_status()
    assert new_guest(team.api).output('echo "$PLAIN"') == "two\nlines"
    assert new_guest().output('echo "$PLAIN"') == ""
    assert api.get("/secrets/PLAIN").status_code == 404
    refused = api.post("/workspaces", json={"network": {"secrets": ["PLAIN"]}})
    assert refused.status_code == 422 and "none named PLAIN" in refused.text
    moved = team.api.patch("/secrets/PLAIN", json={"domains": ["other.test"]})
    assert moved.status_code == 422 and "give the value again" in moved.text
