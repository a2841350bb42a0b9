"""A stack of its own, whose operator has opened two registries on loopback and allows images of 1 GiB."""

import secrets

import pytest

from tests.support.api import Workspace, ok
from tests.support.stack import Stack
from tests.workspaces.images import making
from tests.workspaces.images.registry import serving


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("registry")) as registry:
        registry.push("busybox", [making.busybox()], Env=["PATH=/bin"])
        yield registry


@pytest.fixture(scope="session")
def private_registry(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("private"), private=True) as registry:
        yield registry


@pytest.fixture(scope="session")
def image_stack(registry, private_registry):
    opened = f"{registry.address},{private_registry.address}"
    with Stack(env={"ROOST_EGRESS_OPEN": opened, "ROOST_MAX_IMAGE_GIB": "1"}) as stack:
        yield stack


@pytest.fixture(scope="session")
def api(image_stack):
    with image_stack.client() as client:
        yield client


@pytest.fixture(scope="session")
def other_team(image_stack):
    return image_stack.new_team()


@pytest.fixture(scope="session")
def busybox(api, registry):
    """The name of an image that the first team has."""
    return ok(api.post("/images", json={"name": "busybox", "reference": f"{registry.address}/busybox"}))["name"]


@pytest.fixture
def name():
    return f"image-{secrets.token_hex(4)}"


@pytest.fixture
def boot(api, make_workspace):
    def boot(image, api=api, **body):
        return Workspace(api, make_workspace(api, image=image, disk_gib=1, memory_mib=512, **body), None)

    return boot


def last_log(api):
    [build] = ok(api.get("/image-builds", params={"limit": 1}))["items"]
    return ok(api.get(f"/image-builds/{build['id']}/log"))["text"]


def stored(stack):
    """What images and their builds have in the store."""
    patterns = ("images/[!.]*", "layers/*/*", "jobs/*", "machines/*")
    return {path.name for pattern in patterns for path in stack.layout.store.glob(pattern)}
