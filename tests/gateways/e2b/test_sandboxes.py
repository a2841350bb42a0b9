import httpx
import pytest
from e2b import AuthenticationException, RateLimitException, Sandbox, SandboxException, SandboxQuery, TimeoutException
from e2b.exceptions import NotFoundException

from tests.support import eventually

BOOT_ID = "/proc/sys/kernel/random/boot_id"


def by_name(stack, host, path="/", **headers):
    """What a wildcard in DNS would do."""
    return httpx.get(stack.url + path, headers={"Host": host, **headers}, trust_env=False, timeout=60)


def serve(sandbox):
    sandbox.files.write("index.html", "hello")
    sandbox.commands.run("python3 -m http.server 8000", background=True, timeout=0)
    sandbox.commands.run("until curl -s 127.0.0.1:8000; do sleep 0.1; done")


def test_a_sandbox_is_a_workspace_that_is_listed_paused_resumed_and_killed(team, create, make_workspace):
    native = make_workspace(team.api, labels={"a b": "c&d=é%"})
    made = create(metadata={"a b": "c&d=é%"}, timeout=600)
    query = SandboxQuery(metadata={"a b": "c&d=é%"})
    assert [each.sandbox_id for each in Sandbox.list(query).next_items()] == [made.sandbox_id]
    assert not Sandbox.kill(native["id"])
    counter = made.commands.run("sleep 600", background=True, timeout=0)

    assert made.pause() and not made.pause() and not made.is_running()
    workspace = team.api.get(f"/workspaces/{made.sandbox_id}").json()
    assert (workspace["state"], workspace["expires_at"]) == ("suspended", None)
    with pytest.raises(TimeoutException):
        made.commands.run("true")
    Sandbox.connect(made.sandbox_id)
    assert [each.pid for each in made.commands.list()] == [counter.pid]

    made.files.write("kept", "yes")
    made.pause(mode="filesystem")
    assert made.connect().files.read("kept") == "yes" and made.commands.list() == []
    assert made.kill() and not made.kill() and not made.is_running()


def test_a_timeout_kills_and_connecting_never_shortens_it(team, create):
    made = create(timeout=600)
    ends_at = made.get_info().end_at
    assert made.connect(timeout=5).get_info().end_at == ends_at
    waiting = made.commands.run("sleep 600", background=True, timeout=0)
    made.set_timeout(1)
    with pytest.raises(TimeoutException, match="killed"):
        waiting.wait()
    assert team.api.get(f"/workspaces/{made.sandbox_id}").status_code == 404


def test_a_paused_sandbox_whose_files_are_listed_takes_commands_and_will_pause_again(team, create):
    made = create(timeout=600)
    made.pause()
    path = f"/workspaces/{made.sandbox_id}"
    team.api.get(f"{path}/files/list", params={"path": "/"}).raise_for_status()
    woken = team.api.get(path).json()
    assert woken["expires_at"] and (woken["on_expiry"], woken["auto_delete_at"]) == ("suspend", None)
    assert made.commands.run("echo hi").stdout == "hi\n"


def test_a_port_is_served_by_name_and_can_resume_its_sandbox(stack, create):
    made = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    serve(made)
    made.set_timeout(1)
    eventually(lambda: made.get_info().state == "paused")
    assert by_name(stack, made.get_host(8000)).text == "hello"
    assert made.is_running()
    closed = by_name(stack, made.get_host(8001))
    assert closed.status_code == 502 and "port is not open" in closed.json()["message"]


def test_a_private_port_and_the_agent_need_their_tokens(stack, team, create):
    made = create(network={"allow_public_traffic": False})
    serve(made)
    traffic = {"e2b-traffic-access-token": made.traffic_access_token}
    assert by_name(stack, made.get_host(8000)).status_code == 403
    assert by_name(stack, made.get_host(8000), **traffic).text == "hello"
    envd, read = made.get_host(49983), "/files?path=index.html"
    assert by_name(stack, envd, read, **{"X-Access-Token": made.traffic_access_token}).status_code == 401
    assert by_name(stack, envd, read, **{"X-Access-Token": made._envd_access_token}).text == "hello"
    listed = by_name(stack, f"api.{made.sandbox_domain}", "/v2/sandboxes", **{"X-API-Key": team.api_key})
    assert made.sandbox_id in listed.text
    # A guest's page must never be served on the dashboard's origin.
    by_header = {"E2b-Sandbox-Id": made.sandbox_id, "E2b-Sandbox-Port": "8000", **traffic}
    assert by_name(stack, "127.0.0.1", **by_header).status_code == 501


def test_another_team_sees_nothing_and_tokens_end_with_their_key(team, new_team, sandbox):
    other = new_team().api_key
    assert Sandbox.list(api_key=other).next_items() == [] and not Sandbox.kill(sandbox.sandbox_id, api_key=other)
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key=other)
    key = team.api.post("/keys", json={"name": "brief"}).json()
    lent = Sandbox.connect(sandbox.sandbox_id, api_key=key["token"])
    url = lent.download_url("/etc/passwd")
    assert httpx.get(url).status_code == 200
    team.api.delete(f"/keys/{key['id']}")
    with pytest.raises(AuthenticationException):
        lent.commands.run("true")
    assert httpx.get(url).status_code == 401


def test_quota_applies_and_a_refused_resume_loses_nothing(api, team, create):
    made, limits = create(), f"/admin/teams/{team.team_id}/limits"
    made.pause()
    api.patch(limits, json={"running_workspaces": 0}).raise_for_status()
    try:
        for attempt in (create, lambda: made.connect(timeout=1)):
            with pytest.raises(RateLimitException, match="running"):
                attempt()
    finally:
        api.patch(limits, json={"running_workspaces": None})
    assert team.api.get(f"/workspaces/{made.sandbox_id}").json()["expires_at"] is None


def test_network_rules_become_the_workspaces_policy(team, create):
    def policy():
        network = team.api.get(f"/workspaces/{made.sandbox_id}").json()["network"]
        return network["mode"], network["allow"], network.get("deny", [])

    made = create(allow_internet_access=False)
    assert policy() == ("none", [], [])
    made.update_network({"deny_out": ["0.0.0.0/0"], "allow_out": ["*.example.com"]})
    assert policy() == ("allowlist", ["*.example.com"], [])
    made.update_network({"deny_out": ["203.0.113.7"]})
    assert policy() == ("public", [], ["203.0.113.7/32"])
    with pytest.raises(SandboxException, match="does not support"):
        made.update_network({"rules": {"example.com": [{"transform": {"headers": {"A": "b"}}}]}})


def test_metrics_are_there_at_once(sandbox):
    sample = sandbox.get_metrics()[-1]
    assert 0 < sample.mem_used < sample.mem_total and 0 < sample.disk_used < sample.disk_total


def test_mistakes_get_errors_that_the_sdk_can_read(stack, team, create):
    with pytest.raises(SandboxException, match="'missing' was not found"):
        create("missing")
    with pytest.raises(AuthenticationException):
        create(api_key="wrong")
    unknown = httpx.get(f"{stack.url}/teams", headers={"X-API-Key": team.api_key})
    assert unknown.json()["code"] == unknown.status_code == 501


@pytest.mark.slow
def test_a_paused_sandbox_goes_when_its_retention_ends(team, create):
    made = create()
    made.set_paused_retention(1)
    made.pause()
    eventually(lambda: team.api.get(f"/workspaces/{made.sandbox_id}").status_code == 404, 90)
