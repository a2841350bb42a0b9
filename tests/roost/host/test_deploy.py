"""The files in deploy/."""

import socket
import ssl
import subprocess
import sys

import httpx
import pytest
from websockets.sync.client import connect

from roost.host.programs import CODE, Program
from roost.host.supervisor import Supervisor
from roost.host.up import Listener
from tests.previews import serve_site
from tests.support import eventually, temporary_workspace
from tests.support.stack import Stack, free_port


def test_systemd_accepts_the_units(tmp_path):
    for unit in (CODE / "deploy").glob("roost*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/roost/bin/roost", sys.executable))
    units = list(tmp_path.iterdir())
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, timeout=60)
    assert len(units) == 3 and done.returncode == 0 and "roost" not in done.stderr, done.stderr


def nginx(folder, port, upstream_port):
    """Ends TLS on loopback, with a certificate that it leaves in the folder."""
    names = "subjectAltName=DNS:roost.example.com,DNS:*.example.dev"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext", names]
    subprocess.run([*request, "-keyout", "key.pem", "-out", "fullchain.pem"], cwd=folder, check=True)
    site = (CODE / "deploy/nginx.conf").read_text().replace("/etc/ssl/roost", str(folder))
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{upstream_port}")
    (folder / "nginx.conf").write_text(f"daemon off; pid {folder}/pid; events {{}} http {{ {site} }}")
    return Program("nginx", ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"])


@pytest.mark.slow
def test_the_dashboard_and_previews_work_behind_nginx(tmp_path):
    port = free_port()
    dashboard = f"https://roost.example.com:{port}"

    def get(url, **headers):
        url = httpx.URL(url)
        with httpx.Client(verify=trust, trust_env=False, timeout=60) as client:
            named = {"headers": {"Host": url.netloc, **headers}, "extensions": {"sni_hostname": url.host}}
            return client.get(url.copy_with(host="127.0.0.1"), **named)

    flags = [f"--url={dashboard}", f"--preview-url=https://*.example.dev:{port}"]
    with Stack({"ROOST_EGRESS_DNS": "127.0.0.1"}, flags=flags) as stack:  # the proxy looks up the dashboard's name
        supervisor = Supervisor(stack.layout)
        try:
            supervisor.start(nginx(tmp_path, port, stack.port))
            supervisor.wait_until("nginx", Listener("127.0.0.1", port).accepts)
            trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")

            page = get(f"{dashboard}/accounts/login/")
            assert page.status_code == 200 and "max-age" in page.headers["Strict-Transport-Security"]
            assert page.headers["Set-Cookie"].startswith("__Host-")
            assert httpx.get(f"{stack.url}/keys/", trust_env=False).headers["Location"] == f"{dashboard}/keys/"

            with stack.client() as api, temporary_workspace(api) as workspace:
                serve_site(api, workspace)
                link = api.post(f"/workspaces/{workspace['id']}/previews", json={"port": 3000}).json()
                cookie = eventually(lambda: (reply := get(link["url"])).is_success and reply).headers["Set-Cookie"]
                assert cookie.startswith("__Host-") and "; Secure" in cookie
                options = {"ssl": trust, "additional_headers": {"Cookie": cookie.partition(";")[0]}}
                url = link["private_url"].replace("https", "wss", 1) + "socket"
                with connect(url, sock=socket.create_connection(("127.0.0.1", port)), **options) as connection:
                    connection.send("hello")
                    assert connection.recv(30) == "echo hello"
        finally:
            supervisor.stop_all()
