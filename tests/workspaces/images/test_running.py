"""Images from a registry run unchanged, on every runtime."""

import functools
import secrets

import pytest
from websockets.sync.client import connect

from tests.support import run
from tests.support.api import ok
from tests.workspaces.images import making
from tests.workspaces.images.making import entry, folder

SHOW = 'echo "[$A,$B,$C,$PATH,$(pwd),$(id -u):$(id -g)]"'
ALL = pytest.mark.parametrize("runtime", ["container", "gvisor", "microvm"])


@pytest.fixture(scope="module")
def images(api, registry):
    extra = making.tar(folder("run"), folder("run/app", uid=1200, mode=0o750), entry("note", b"from the image\n"))
    config = {"Env": ["A=img", "B=img", "C=img", "PATH=/opt/bin:/usr/bin:/bin"], "WorkingDir": "/srv/missing"}

    def pulled(name):
        layer = making.busybox() if name == "busybox" else making.debian_without_python()
        reference = registry.push(f"runs/{name}", [layer, extra], User="1200:1300", **config)
        return ok(api.post("/images", json={"name": f"runs/{name}", "reference": reference}))["name"]

    return functools.cache(pulled)


def in_terminal(stack, box, line):
    url = (
        f"ws://127.0.0.1:{stack.port}/ws/workspaces/{box.made['id']}/terminals/{secrets.token_hex(4)}?cols=200&rows=24"
    )
    with connect(url, additional_headers={"Authorization": f"Bearer {stack.api_key}"}, proxy=None) as terminal:
        terminal.send(f"{line}; echo en''d\n".encode())
        screen = b""
        while b"end\r\n" not in screen:
            screen += frame if isinstance(frame := terminal.recv(60), bytes) else b""
        return screen.decode()


@ALL
@pytest.mark.parametrize("system", ["busybox", pytest.param("debian", marks=pytest.mark.slow)])
def test_commands_files_and_terminals_have_the_images_settings(image_stack, images, boot, system, runtime):
    box = boot(images(system), runtime=runtime, env={"B": "new", "C": "new"}, network={"mode": "none"})
    expected = "[img,new,new,/opt/bin:/usr/bin:/bin,/srv/missing,1200:1300]"

    for actions in ((), ("suspend", "resume"), ("stop", "start")):
        for action in actions:
            ok(box.post(f"/{action}"))
        assert box.sh(SHOW) == f"{expected}\n"
        assert expected in in_terminal(image_stack, box, SHOW)

    [child] = ok(box.post("/fork", count=1))["items"]
    assert run(box.api, child, SHOW)["stdout"] == f"{expected}\n"
    box.api.delete(f"/workspaces/{child['id']}")

    assert box.sh("echo $A $B $C", env={"C": "own"}) == "img new own\n"
    assert ok(box.get("/files", path="/note")) == b"from the image\n"
    ok(box.put("/files", b"written", path="/run/app/file"))
    assert box.sh("cat /run/app/file; stat -c ' %u %a' /run/app") == "written 1200 750\n"
    assert box.sh("for it in python3 python sudo; do command -v $it; done; true") == ""
