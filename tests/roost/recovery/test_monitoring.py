import json
import os
import secrets
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from roost.host.programs import CODE
from tests.roost.recovery import host
from tests.roost.recovery.conftest import METRICS_TOKEN
from tests.support import eventually, temporary_workspace


def get(stack, path, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(stack.url + path, headers=headers, trust_env=False, timeout=60)


def logged(stack, name):
    lines = (stack.layout.logs / f"{name}.log").read_text().splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def test_readiness_names_what_is_down_while_health_stays_up(stack):
    with host.paused(stack.process.pid):  # so that nothing restarts it
        host.kill(stack, "relay")
        reply = eventually(lambda: (reply := get(stack, "/readyz")).status_code == 503 and reply)
        assert reply.json()["checks"]["relay"] is False
        assert get(stack, "/healthz").status_code == 200
    host.wait_ready(stack)


def test_metrics_need_a_credential_and_count_workspaces_and_requests(stack, api):
    assert get(stack, "/metrics").status_code == get(stack, "/metrics", "wrong").status_code == 401
    key = api.post("/keys", json={"name": "reader", "scopes": ["read"]}).json()["token"]
    assert get(stack, "/metrics", key).status_code == 403
    assert get(stack, "/metrics", stack.api_key).status_code == 200
    with temporary_workspace(api):
        families = text_string_to_metric_families(get(stack, "/metrics", METRICS_TOKEN).text)
    samples = {
        (sample.name, *dict(sorted(sample.labels.items())).values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert samples["roost_workspaces", "local", "container", "running"] == 1
    assert samples["roost_http_reply_seconds_count", "POST", "api/v1/workspaces", "2xx"] >= 1
    assert samples["roost_host_free_bytes", "local"] > 0


def test_a_requests_id_follows_it_into_the_workers_log(stack, api):
    request_id = secrets.token_hex(8)
    with temporary_workspace(api) as workspace:
        api.post(f"/workspaces/{workspace['id']}/stop")
        (stack.layout.machine(workspace["id"]) / "root.img").write_bytes(b"no file system")
        reply = api.post(f"/workspaces/{workspace['id']}/start", headers={"X-Request-Id": request_id})
    assert reply.status_code == 503 and reply.headers["X-Request-Id"] == request_id
    [line] = [line for line in logged(stack, "web") if line.get("request_id") == request_id and "route" in line]
    assert (line["method"], line["status"], line["route"]) == ("POST", 503, "api/v1/workspaces/<id>/start")
    [cause] = [line for line in logged(stack, "worker") if line.get("request_id") == request_id]
    assert cause["level"] == "ERROR" and workspace["id"] in cause["message"]


def test_the_log_has_no_query_and_makes_up_an_id_for_an_unusable_one(stack, api):
    reply = api.get("/me?secret=hush", headers={"X-Request-Id": '", "level": "forged'})
    eventually(lambda: reply.headers["X-Request-Id"] in [line.get("request_id") for line in logged(stack, "web")])
    assert not [word for word in ("hush", "forged") if word in (stack.layout.logs / "web.log").read_text()]


def test_djangos_deployment_checks_pass_under_tls():
    env = {**os.environ, "ROOST_URL": "https://roost.example.com", "ROOST_SECRET_KEY": secrets.token_urlsafe(48)}
    command = [sys.executable, "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    done = subprocess.run(command, cwd=CODE, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
