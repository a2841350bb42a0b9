"""Builds: their cache, their log, their sandbox and their failures."""

import json
import os
import secrets
import signal

import pytest

from tests.support import eventually, run
from tests.support.api import ok, refusal
from tests.workspaces.images.conftest import last_log
from tests.workspaces.images.making import entry, symlink, tar

STAMP = "head -c 8 /dev/urandom | od -An -tx8"
LOCAL_PACKAGES = r"""
set -e; cd /tmp; mkdir -p deb/DEBIAN greeting-1.dist-info
printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' >deb/DEBIAN/control
dpkg-deb --build deb greeter.deb
(cat deb/DEBIAN/control; echo Filename: greeter.deb; echo Size: $(wc -c <greeter.deb)) >Packages
echo SHA256: $(sha256sum <greeter.deb | cut -c-64) >>Packages
sudo rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/tmp ./' | sudo tee /etc/apt/sources.list
echo 'print("hello")' >greeting.py; touch greeting-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1\n' >greeting-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >greeting-1.dist-info/WHEEL
python3 -m zipfile --create greeting-1-py3-none-any.whl greeting.py greeting-1.dist-info
"""


def build(api, name, dockerfile=None, **body):
    return api.post("/images", json={"name": name, "dockerfile": dockerfile, "runtime": "container", **body})


def test_a_second_build_reruns_only_what_changed(api, busybox, name, boot):
    def stamps(last, text="one", **body):
        steps = f"FROM {busybox}\nRUN {STAMP} >/1\nCOPY file /\nRUN {STAMP} >/2\nRUN {STAMP} >/3 # {last}"
        ok(build(api, name, steps, files={"file": text, "unused": secrets.token_hex()}, **body))
        return boot(name).sh("cat /1 /2 /3").split()

    def same(first, second):
        return [one == other for one, other in zip(first, second, strict=True)]

    first = stamps("a")
    assert same(first, stamps("b")) == [True, True, False]
    assert last_log(api).count("Cached") == 3
    assert same(first, stamps("b", "two")) == [True, False, False]
    assert same(first, stamps("b", "two", no_cache=True)) == [False, False, False]


@pytest.mark.parametrize("builder", ["container", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_steps_run_in_any_runtime_and_the_image_in_another(api, registry, name, boot, builder):
    steps = [
        {"env": {"GREETING": 'it\'s "here"', "PATH": "/opt/bin:$PATH"}},
        {"copy": {"source": "tool", "target": "/opt/bin/", "mode": "755", "owner": "app"}},
        {"workdir": "/work"},
        {"user": "app"},
        {"run": "tool >out; mkdir -m 700 /run/made; chmod 4755 out; ln out twin", "user": "root"},
    ]
    body = {"steps": steps, "base": f"{registry.address}/busybox", "files": {"tool": '#!/bin/sh\necho "$GREETING"'}}

    ok(build(api, name, runtime=builder, **body))

    shown = boot(name).sh("id -un; cat out; stat -c '%a %h' twin; stat -c '%a %U' /opt/bin/tool /run/made")
    assert shown == 'app\nit\'s "here"\n4755 2\n755 app\n700 root\n'


def test_steps_obey_the_network_policy(api, registry, busybox, name):
    dockerfile = f"FROM {busybox}\nRUN wget -O- http://{registry.address}/v2/{name}/tags/list"

    assert refusal(build(api, name, dockerfile, runtime="gvisor", network={"mode": "none"})) == (422, "build_failed")
    assert name not in registry.log

    registry.push(name, [tar()])
    ok(build(api, name, dockerfile, runtime="gvisor"))
    assert '"tags":["latest"]' in last_log(api)


def test_a_failing_step_is_named_with_its_output_and_leaves_no_guest(image_stack, api, busybox, name):
    response = build(api, name, f"FROM {busybox}\n\nRUN echo the cause >&2; exit 7")

    assert refusal(response) == (422, "build_failed")
    assert all(part in response.json()["message"] for part in ("Line 3", "code 7", "output:\nthe cause"))
    assert api.get(f"/images/{name}").status_code == 404
    store = image_stack.layout.store
    eventually(lambda: not [*store.glob("jobs/*"), *store.glob(f"machines/{response.json()['build']}")])


@pytest.mark.parametrize(
    ("instruction", "context", "cause"),
    [
        ("COPY missing /", tar(entry("file")), "missing is not in the build's context"),
        ("COPY file /", tar(entry("file"), entry(".dockerignore", b"f*")), "left out by .dockerignore"),
        ("COPY link /", tar(symlink("link", "/.roost/bin/agent")), "link is not in"),
        ("COPY file /", tar(entry("../file")), "has .. in its path"),
        ("COPY file /", b"no archive", "not a whole tar"),
        ("COPY --chown=nobody file /", tar(entry("file")), "no user named nobody"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_copy_that_cannot_be_made(api, busybox, name, instruction, context, cause):
    upload = ok(api.post("/uploads", content=context))["id"]

    response = build(api, name, f"FROM {busybox}\n{instruction}", context=upload)

    assert refusal(response) == (422, "build_failed") and cause in response.json()["message"]


def test_the_log_is_live_and_a_build_can_be_cancelled(image_stack, api, other_team, busybox, name):
    body = {"name": name, "dockerfile": f"FROM {busybox}\nRUN echo be''gun; sleep 600", "runtime": "container"}
    route = f"/image-builds/{ok(api.post('/images?wait=false', json=body))['id']}"

    with api.stream("GET", f"{route}/log/stream") as response:
        parts = map(json.loads, response.iter_lines())
        assert not next(part for part in parts if "begun" in part["text"])["ended"]
        assert ok(api.get(route))["progress"].startswith("Step 2/2: RUN")
        assert refusal(api.post("/images", json=body)) == (409, "build_in_progress")
        assert (
            other_team.api.get(f"{route}/log").status_code == other_team.api.post(f"{route}/cancel").status_code == 404
        )

        assert ok(api.post(f"{route}/cancel"))["state"] == "cancelled"

        assert list(parts)[-1]["ended"]
    eventually(lambda: not image_stack.layout.machine(route.rpartition("/")[2]).exists())


def test_a_build_has_a_deadline(api, busybox, name):
    assert refusal(build(api, name, f"FROM {busybox}\nRUN sleep 600", timeout_s=1)) == (422, "timeout")


@pytest.mark.slow
def test_a_build_outlives_its_worker(image_stack, api, busybox, name):
    body = {"name": name, "dockerfile": f"FROM {busybox}\nRUN echo {name} >/1\nRUN echo be''gun; sleep 5"}
    route = f"/image-builds/{ok(api.post('/images?wait=false', json=body))['id']}"
    eventually(lambda: "begun" in ok(api.get(f"{route}/log"))["text"], 120)

    os.kill(image_stack.pid("worker"), signal.SIGKILL)

    eventually(lambda: ok(api.get(route))["state"] == "ready", 120)
    assert ok(api.get(f"{route}/log"))["text"].count("Cached") == 1


@pytest.mark.slow
def test_apt_and_pip_install_on_the_built_in_image(api, name, make_workspace):
    steps = [{"run": LOCAL_PACKAGES}, {"apt": "greeter"}, {"pip": ["/tmp/greeting-1-py3-none-any.whl"]}]
    ok(build(api, name, steps=steps, runtime="gvisor", network={"mode": "none"}))

    checks = "dpkg-query --show greeter; python3 -c 'import greeting'; pwd; sudo id -u; command -v sudo"
    result = run(api, make_workspace(image=name), checks)

    assert result["stdout"] == "greeter\t1\nhello\n/home/user\n0\n/usr/bin/sudo\n"
