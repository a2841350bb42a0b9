"""Two hosts, each with a data folder and a network namespace of its own, joined by one cable."""

import contextlib
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from machines import linux
from machines.network import namespaces
from roost.host.cluster import Membership
from tests.support import eventually
from tests.support.stack import Stack

FIRST, FAR = "192.0.2.1", "192.0.2.2"
LOST_AFTER_S = 12


class Pair:
    def __init__(self, first, far, far_namespace):
        self.first, self.far, self._far_namespace = first, far, far_namespace
        self.api = first.client()

    def host(self, name):
        return self.api.get(f"/admin/hosts/{name}").raise_for_status().json()

    def tell(self, name, action):
        return self.api.post(f"/admin/hosts/{name}/{action}")

    def token(self, **body):
        return self.api.post("/admin/join-tokens", json=body).raise_for_status().json()["token"]

    def far_identity(self):
        return Membership.read(self.far.layout).identity

    def get(self, workspace):
        return self.api.get(f"/workspaces/{workspace['id']}").raise_for_status().json()

    def events(self, workspace):
        return self.api.get(f"/workspaces/{workspace['id']}/events?limit=200").json()["items"]

    @contextlib.contextmanager
    def only(self, name):
        """New things go to this host."""
        other = "far" if name == "local" else "local"
        self.tell(other, "cordon").raise_for_status()
        try:
            yield
        finally:
            self.tell(other, "uncordon").raise_for_status()

    @contextlib.contextmanager
    def partitioned(self):
        """Packets vanish, and neither end is told."""
        namespaces.ip(self._far_namespace, f"route add blackhole {FIRST}/32")
        try:
            yield
        finally:
            namespaces.ip(self._far_namespace, f"route delete blackhole {FIRST}/32")

    def await_state(self, name, state):
        return eventually(lambda: (host := self.host(name))["state"] == state and host, 240)


@contextlib.contextmanager
def namespace():
    path = Path("/run/netns") / f"roost-test-{secrets.token_hex(4)}"
    path.parent.mkdir(exist_ok=True)
    namespaces.create(path, namespaces.SYSCTLS, namespaces.raise_loopback)
    try:
        yield path
    finally:
        namespaces.remove(path)


@contextlib.contextmanager
def standing_in(path):
    """This thread, and what it starts, sees the first host's loopback."""
    with linux.opened(Path("/proc/thread-self/ns/net")) as home:
        linux.setns(path, linux.CLONE_NEWNET)
        try:
            yield
        finally:
            linux.setns(Path(f"/proc/self/fd/{home}"), linux.CLONE_NEWNET)


@pytest.fixture(scope="module")
def pair():
    with contextlib.ExitStack() as undo:
        here, there = undo.enter_context(namespace()), undo.enter_context(namespace())
        namespaces.ip(here, f"link add eth0 up type veth peer eth0 netns {there}", f"address add {FIRST}/24 dev eth0")
        namespaces.ip(there, "link set eth0 up", f"address add {FAR}/24 dev eth0")
        undo.enter_context(standing_in(here))
        env = {"ROOST_HOST_LOST_AFTER_S": str(LOST_AFTER_S), "ROOST_ALLOWED_HOSTS": FAR}
        first = undo.enter_context(Stack(env, flags=[f"--door={FIRST}"]))
        far = Stack(netns=there.name, flags=[f"--host={FAR}"])
        undo.callback(far.close)
        pair = Pair(first, far, there)
        pair.first_token = pair.token()
        far.start("join", pair.first_token, "--name=far")
        far.url, far.api_key = f"http://{FAR}:{far.port}", first.api_key
        yield pair


@pytest.fixture
def first(pair):
    """With `far`, these have a failing test show both hosts' logs."""
    return pair.first


@pytest.fixture
def far(pair):
    return pair.far


@pytest.fixture
def make(pair, first, far):
    """Makes a workspace or a volume, on the host named, and deletes it after the test."""
    made = []

    def make(host, kind="workspaces", **body):
        with pair.only(host) if host else contextlib.nullcontext():
            response = pair.api.post(f"/{kind}", json={"runtime": "container", **body})
        assert response.status_code == 201, response.text
        made.append(f"/{kind}/{response.json()['id']}")
        return response.json()

    yield make
    for name in ("local", "far"):
        pair.tell(name, "uncordon")
    for path in sorted(made, key=lambda path: "volumes" in path):
        pair.api.delete(path)


@pytest.fixture
def spare_folder():
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    yield folder
    shutil.rmtree(folder)
