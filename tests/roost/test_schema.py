"""Schemathesis against every route. It makes up URLs and host names, so its Roost has nothing but loopback."""

import json
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stack import Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
ENDLESS = r"^/api/v1/events$|/files/watch$"
INSIDE = r"^/api/v1/workspaces/\{id\}/(exec|commands|sessions|files|git|code|activity|leases|metrics|ports|services)"
ADMIN = "^/api/v1/admin/"
REVOKING = "^/api/v1/keys/."
PARTS = {"inside": INSIDE, "rest": f"^(?!{INSIDE}|{ADMIN}|{REVOKING})", "revoking": REVOKING, "admin": ADMIN}


@pytest.fixture(scope="module")
def namespace():
    name = f"roost-fuzz-{secrets.token_hex(4)}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-netns", name, "link", "set", "lo", "up"], check=True)
        yield name
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


@pytest.fixture(scope="module")
def island(namespace):
    with Stack(netns=namespace) as stack:
        yield stack


@pytest.fixture(scope="module")
def inside(namespace):
    def run(*command, cwd=None):
        done = subprocess.run(
            ["nsenter", f"--net=/run/netns/{namespace}", *command], env={}, cwd=cwd, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-30_000:] + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def call(island, inside):
    def call(key, method, path, body=None):
        options = ["--silent", "--fail-with-body", "--request", method, "--header", f"Authorization: Bearer {key}"]
        return json.loads(inside("curl", *options, "--json", json.dumps(body or {}), f"{island.url}/api/v1{path}"))

    return call


@pytest.fixture(scope="module")
def team(island, call):
    """Its quota keeps made-up requests from booting many machines."""
    team = island.new_team()
    team.workspace_id = call(team.api_key, "POST", "/workspaces", {"runtime": "container"})["id"]
    call(island.api_key, "PATCH", f"/admin/teams/{team.team_id}/limits", {"running_workspaces": 1, "volume_gib": 10})
    call(team.api_key, "POST", f"/workspaces/{team.workspace_id}/git/init")
    return team


@pytest.mark.parametrize("part", PARTS)
def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(island, inside, call, team, tmp_path, part):
    key = island.api_key if part == "admin" else team.api_key
    routes = PARTS[part]
    config = f'[parameters]\n"path.id" = "{team.workspace_id}"' if routes == INSIDE else ""
    (tmp_path / "schemathesis.toml").write_text(config)
    report = inside(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{island.url}/api/v1/openapi.json"),
        *(f"--header=Authorization: Bearer {key}", f"--checks={CHECKS}", "--phases=fuzzing", "--mode=all"),
        *(f"--include-path-regex={routes}", f"--exclude-path-regex={ENDLESS}", "--suppress-health-check=all"),
        *("--seed=1", "--max-examples=15", "--no-shrink", "--generation-database=none", "--request-timeout=120"),
        cwd=tmp_path,
    )
    print(report[report.rfind("SUMMARY") :])
    assert call(key, "GET", "/me")["team"], "the key ended during the run, so later requests tested nothing"
