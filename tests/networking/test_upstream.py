"""The host's own proxy, met by a jailed job, which needs no stack."""

import contextlib
import os
import socket
import socketserver
import threading
from unittest import mock

import pytest

from machines.network import control, jobs
from machines.network.policy import Policy
from roost.host import folders, services
from roost.host.supervisor import Supervisor
from tests.networking import sites
from tests.networking.world import ALLOWED
from tests.support import scratch


class Upstream(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.requests.append(head)
        with socket.create_connection((ALLOWED, 443)) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.copy, args=(server, self.request), daemon=True).start()
            self.copy(self.request, server)

    def copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)


@contextlib.contextmanager
def behind_upstream(world, **settings):
    """Yields a function that fetches from a host, and the requests that the upstream proxy has had."""

    def fetch(host):
        return jobs.run(layout, Policy("allowlist", ["allowed.test"]), "curl", "-fsS", f"https://{host}/hello")

    layout, requests = scratch.new_layout(), []
    with contextlib.ExitStack() as undo:
        listener = undo.enter_context(socket.create_server(("127.0.0.1", 0)))
        sites.serve(listener, Upstream, undo, requests)
        proxy = {"https_proxy": f"http://me:word@127.0.0.1:{listener.getsockname()[1]}"}
        operators = {name: value for name, value in (world.settings() | proxy | settings).items() if value}
        undo.enter_context(mock.patch.dict(os.environ, {"PATH": os.environ["PATH"], **operators}, clear=True))
        undo.callback(scratch.remove, layout)
        folders.prepare(layout)
        supervisor = Supervisor(layout)
        undo.callback(supervisor.stop_all)
        supervisor.start(services.egress(layout, "http://127.0.0.1"))
        supervisor.wait_until("egress", control.control_socket(layout).exists)
        yield fetch, requests


@pytest.mark.parametrize(("resolves", "asked_for"), [("", ALLOWED), ("1", "allowed.test")])
def test_allowed_connections_go_through_it_and_others_never_reach_it(world, resolves, asked_for):
    with behind_upstream(world, ROOST_EGRESS_UPSTREAM_RESOLVES=resolves) as (fetch, requests):
        assert fetch("allowed.test") == "hello"
        with pytest.raises(jobs.Blocked, match="not on the workspace's allow list"):
            fetch("other.test")
    [request] = requests
    assert request.startswith(f"CONNECT {asked_for}:443 ") and "Proxy-Authorization: Basic bWU6d29yZA==" in request


def test_no_proxy_is_honoured(world):
    with behind_upstream(world, no_proxy="203.0.113.0/24") as (fetch, requests):
        assert fetch("allowed.test") == "hello"
    assert requests == []
