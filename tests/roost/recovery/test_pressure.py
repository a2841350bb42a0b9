"""The store fills, or memory runs short: nothing acknowledged is lost, only the greedy are held, and all recovers."""

import gzip
import hashlib
import os
import shutil
import signal
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from machines import cgroups
from machines.cgroups import MIB, Cgroup
from machines.layout import Layout
from machines.pressure import report
from tests.roost.recovery import host, ledger
from tests.support import eventually, scratch, temporary_workspace
from tests.support.api import Workspace, ok, refusal
from tests.support.stack import Stack

OLD, NEW = os.urandom(MIB), os.urandom(8 * MIB)
GREEDY = "dd if=/dev/zero of=big bs=1M count=1000 conv=fsync"
GROW = "kept = [b'x' * 2**24 for _ in range(64)]; print(len(kept))"


@contextmanager
def box_on(api, runtime, **body):
    def has_recovered():
        row = ok(api.get("/admin/hosts/local"))
        return row["disk_state"] == "ok" and not row["short_of_memory"]

    eventually(has_recovered)
    with temporary_workspace(api, runtime=runtime, **body) as made:
        yield Workspace(api, made)


def shown(box):
    return ok(box.get())


def readiness(stack):
    return httpx.get(f"{stack.url}/readyz", trust_env=False, timeout=60).json()["checks"]


def metric(stack, name):
    headers = {"Authorization": f"Bearer {stack.api_key}"}
    text = httpx.get(f"{stack.url}/metrics", headers=headers, trust_env=False, timeout=60).text
    return sum(
        each.value for family in text_string_to_metric_families(text) for each in family.samples if each.name == name
    )


def digest_on_disk(box, name):
    """Of what a boot finds, with every cache gone."""
    ok(box.post("/stop"))
    ok(box.post("/start"))
    return digest(box.read(name))


def digest(content):
    return hashlib.sha256(content).hexdigest()


def exit_code(box, command):
    return eventually(lambda: (found := ok(box.get(command)))["exit_code"] is not None and found, 120)["exit_code"]


def free_mib(folder):
    return shutil.disk_usage(folder).free // MIB


@pytest.mark.parametrize(
    "runtime", ["gvisor", *(pytest.param(each, marks=pytest.mark.slow) for each in ("container", "microvm"))]
)
def test_only_the_workspace_that_fills_the_store_is_held_and_deleting_its_file_frees_the_space(stack, api, runtime):
    with box_on(api, runtime) as greedy, box_on(api, "container") as quiet:
        greedy.write("kept", OLD)
        with host.full_disk(stack, leave_mib=600):
            writer = greedy.start(GREEDY)
            assert "short of disk space" in eventually(lambda: (found := shown(greedy))["held"] and found, 90)["reason"]

            quiet.sh("head -c 1M /dev/urandom >file && sync file")
            assert not shown(quiet)["held"]
            eventually(lambda: metric(stack, "roost_host_disk_pressure") == metric(stack, "roost_held_workspaces") == 1)
            assert readiness(stack)["store"] is False and ok(api.get("/admin/hosts/local"))["disk_state"] == "low"
            assert refusal(greedy.post("/exec", command="true")) == (503, "workspace_held")
            assert refusal(greedy.put("/files", b"new", path="kept")) == (503, "workspace_held")
            assert greedy.read("kept") == OLD and OLD in ok(greedy.get("/files/tar", path=".", exclude="big"))
            eventually(lambda: free_mib(stack.layout.store) < 512)

            ok(greedy.delete("/files", path="big"))  # which the paused `dd` has open
            eventually(lambda: free_mib(stack.layout.store) > 560)
            assert shown(greedy)["held"] and host.kill(stack, "pressure")  # the next one goes on from its report
        eventually(lambda: not shown(greedy)["held"])
        assert exit_code(greedy, writer) == 0 and all(readiness(stack).values())
    billed = ledger.billed_runs(stack)
    assert (len(billed[greedy.made["id"]]), len(billed[quiet.made["id"]])) == (2, 1)


def test_a_writer_is_frozen_with_no_help_from_its_agent_the_worker_or_the_database(stack, api, runtime):
    with box_on(api, runtime) as box:
        box.write("kept", OLD)
        with host.full_disk(stack, leave_mib=600):
            box.start(f"sleep 1; {GREEDY}")
            with host.paused(stack.pid("relay")), host.paused(stack.pid("worker")), host.paused(stack.pid("postgres")):
                eventually(lambda: report.read(stack.layout).holds == {box.made["id"]: "frozen"}, 90)
                assert Cgroup(stack.layout, box.made["id"]).is_held() and report.read(stack.layout).disk == "low"
            assert "frozen" in eventually(lambda: (found := shown(box))["held"] and found)["reason"]
            assert refusal(box.post("/exec", command="true")) == (503, "workspace_held")
            assert box.read("kept") == OLD and OLD in gzip.decompress(ok(box.get("/export", path=box.path("kept"))))
            assert digest_on_disk(box, "kept") == digest(OLD) and not shown(box)["held"]
            box.sh("rm big")


@pytest.mark.parametrize("runtime", ["gvisor"])
def test_what_is_synced_after_another_program_took_all_the_space_is_kept(stack, api, runtime):
    with box_on(api, runtime) as box, host.full_disk(stack):
        eventually(lambda: not readiness(stack)["store"])
        synced = box.sh("dd if=/dev/urandom of=file bs=1M count=8 conv=fsync && sha256sum file").split()[0]
        assert digest_on_disk(box, "file") == synced


@pytest.mark.parametrize("runtime", ["gvisor"])
def test_once_the_reserve_is_gone_too_every_write_waits_or_is_refused(stack, api, runtime):
    with box_on(api, runtime) as box, box_on(api, runtime) as stopped:
        box.write("kept", OLD)
        stopped.write("kept", OLD)
        ok(stopped.post("/stop"))
        with host.exhausted_disk(stack):
            eventually(lambda: shown(box)["held"] and ok(api.get("/admin/hosts/local"))["disk_state"] == "full")
            assert refusal(box.put("/files", NEW, path="kept")) == (503, "workspace_held")
            assert refusal(stopped.post("/start")) == (503, "host_disk_full")
            assert box.read("kept") == stopped.read("kept") == OLD
        eventually(lambda: not shown(box)["held"])
        box.write("kept", NEW)


def as_tar(name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    return member.tobuf() + content + bytes(2 * tarfile.BLOCKSIZE)


UPLOADS = {
    "file": lambda box: box.put("/files", NEW, path="kept"),
    "append": lambda box: box.put("/files", NEW, path="kept", append=True),
    "folder": lambda box: box.put("/files/tar", as_tar("new", NEW), path="."),
}


@pytest.mark.parametrize(
    ("runtime", "upload"),
    [
        ("gvisor", "file"),
        pytest.param("gvisor", "append", marks=pytest.mark.slow),
        pytest.param("gvisor", "folder", marks=pytest.mark.slow),
        pytest.param("container", "file", marks=pytest.mark.slow),
    ],
)
def test_an_upload_that_the_store_fails_is_refused_and_the_disk_is_mended(stack, api, runtime, upload):
    with box_on(api, runtime) as box:
        box.write("kept", OLD)
        with host.paused(stack.pid("pressure")), host.paused(stack.pid("worker")), host.full_disk(stack):
            assert not UPLOADS[upload](box).is_success
        eventually(lambda: shown(box)["started_at"] != box.made["started_at"], 60)
        assert digest(box.read("kept", length=len(OLD))) == digest(OLD)
        box.write("kept", NEW)
        assert digest_on_disk(box, "kept") == digest(NEW)


@pytest.mark.slow
def test_a_microvm_waits_with_a_write_that_the_store_fails(stack, api):
    with box_on(api, "microvm") as box, ThreadPoolExecutor() as threads:
        with host.paused(stack.pid("pressure")), host.full_disk(stack):
            upload = threads.submit(box.write, "kept", NEW)
            with pytest.raises(TimeoutError):
                upload.result(8)
        upload.result(60)
        assert shown(box)["started_at"] == box.made["started_at"] and digest_on_disk(box, "kept") == digest(NEW)


@pytest.mark.slow
def test_a_hold_ends_after_a_restart_of_roost(stack, api):
    with box_on(api, "container") as box:
        with host.full_disk(stack, leave_mib=600):
            writer = box.start(GREEDY)
            eventually(lambda: shown(box)["held"], 90)
            stack.stop(signal.SIGKILL)
        stack.start()
        assert exit_code(box, writer) == 0
        eventually(lambda: not shown(box)["held"])


@contextmanager
def stack_on_own_disk():
    """A stack whose whole data folder, with the database and the store's image, is on an ext4 image."""
    mount = scratch.new_layout().data_dir
    image, stack = mount.with_suffix(".img"), Stack()
    stack.layout = Layout(mount / "data")
    stack.data_dir = stack.layout.data_dir
    mount.mkdir()
    try:
        subprocess.run(["/usr/sbin/mke2fs", "-q", "-t", "ext4", "-m", "0", image, "8G"], check=True)
        subprocess.run(["mount", "-o", "loop", image, mount], check=True)
        with host.with_own_store(stack):
            yield stack, mount
    finally:
        subprocess.run(["umount", "--lazy", mount], check=False)
        image.unlink(missing_ok=True)
        mount.rmdir()


@pytest.mark.slow
@pytest.mark.heavy
def test_the_disk_under_the_stores_image_is_watched_too_and_the_database_keeps_working():
    with stack_on_own_disk() as (stack, mount), stack.client() as api:
        database = stack.pid("postgres")
        with box_on(api, "gvisor") as greedy, box_on(api, "gvisor") as quiet:
            with host.full_disk(stack, folder=mount):
                eventually(lambda: not readiness(stack)["store"])
                writer = greedy.start(GREEDY)
                eventually(lambda: shown(greedy)["held"], 90)
                eventually(lambda: not shown(quiet)["held"])
                quiet.write("kept", OLD)
            assert exit_code(greedy, writer) == 0 and digest_on_disk(quiet, "kept") == digest(OLD)
        assert stack.pid("postgres") == database
        assert "No space left" not in (stack.layout.logs / "postgres.log").read_text()


@pytest.mark.parametrize("runtime", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_short_of_memory_an_idle_guest_is_suspended_a_growing_container_is_frozen_and_both_go_on(stack, api, runtime):
    with box_on(api, runtime) as idle, box_on(api, "container", memory_mib=2048) as growing:
        sleeper = idle.sh("sleep 3600 >/dev/null 2>&1 & echo $!").strip()
        with host.little_memory(stack, spare_mib=600):
            grower = growing.start(["python3", "-c", GROW])
            assert "short of memory" in eventually(lambda: (found := shown(growing))["held"] and found)["reason"]
            assert "short of memory" in eventually(lambda: (it := shown(idle))["state"] == "suspended" and it)["reason"]
            assert refusal(api.post("/workspaces", json={"runtime": "container"})) == (503, "host_full")
            assert readiness(stack)["memory"] is False and metric(stack, "roost_host_memory_pressure") == 1
        eventually(lambda: not shown(growing)["held"] and shown(idle)["state"] == "running", 60)
        assert exit_code(growing, grower) == 0
        idle.sh(f"kill -0 {sleeper}")


@pytest.mark.slow
def test_idle_guests_are_suspended_before_busy_ones(stack, api):
    with box_on(api, "gvisor") as idle, box_on(api, "gvisor") as busy:
        keep = "kept = b'x' * ({} << 20); open('ready', 'w'); {}"
        idle.start(["python3", "-c", keep.format(400, "import time; time.sleep(3600)")])
        busy.start(["python3", "-c", keep.format(440, "sum(iter(int, 1))")])
        eventually(lambda: all(each.get("/files/stat", path="ready").is_success for each in (idle, busy)))
        with host.little_memory(stack, spare_mib=480):
            eventually(lambda: shown(idle)["state"] == "suspended" and readiness(stack)["memory"], 60)
            assert (shown(busy)["state"], shown(busy)["held"]) == ("running", False)
            assert refusal(idle.post("/exec", command="true")) == (503, "host_full")  # it would only press again
        eventually(lambda: shown(idle)["state"] == "running")


def test_all_guests_together_weigh_less_than_one_of_roosts_processes(stack, api, runtime):
    with box_on(api, runtime) as box:
        group = Cgroup(stack.layout, box.made["id"])
        name, usual = ("cpu.weight", 100) if cgroups.unified() else ("cpu.shares", 1024)
        assert group.pids() and int((group.folder("cpu").parent / name).read_text()) < usual
