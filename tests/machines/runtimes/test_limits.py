"""Hogs meet their limit, and nobody else notices. Each hog is bounded, in case its limit does not hold."""

import fcntl
import struct
import time
from pathlib import Path

import pytest

from machines.cgroups import Cgroup
from machines.runtimes.oci.config import open_files
from tests.machines.runtimes.conftest import SMALL
from tests.support import eventually, temporary_workspace
from tests.support.api import Workspace, ok, refusal

MIB = 2**20
NS_GET_OWNER_UID = 0xB704
SCATTERED_WRITES = """
import os
file = os.open("file", os.O_WRONLY | os.O_CREAT)
os.posix_fallocate(file, 0, 4000 * 8192)
for number in range(4000):
    os.pwrite(file, b"x" * 4096, number * 8192)
os.fsync(file)
"""
FORK_UNTIL_REFUSED = """
import os, signal
children = []
try:
    while len(children) < 200:
        children.append(os.posix_spawn("/bin/sleep", ["sleep", "600"], {}))
except BlockingIOError:
    print(len(children))
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""


@pytest.fixture(scope="module")
def neighbour(api):
    with temporary_workspace(api, **SMALL) as made:
        box = Workspace(api, made)
        box.sh("sleep 1000 >/dev/null 2>&1 &")
        yield box


@pytest.fixture(scope="module")
def limited(api, runtime):
    with temporary_workspace(api, runtime=runtime, max_processes=32, **SMALL) as made:
        yield Workspace(api, made)


def cpu_quota(stack, box):
    folder = Cgroup(stack.layout, box.made["id"]).folder("cpu")
    [file] = (each for each in (folder / "cpu.max", folder / "cpu.cfs_quota_us") if each.exists())
    return int(file.read_text().split()[0]) / 100_000


def assert_unharmed(neighbour):
    assert neighbour.sh("head -c 1M /dev/zero >file && pgrep -c sleep") == "1\n"


def test_a_memory_hog_is_killed_alone(limited, neighbour):
    bystander = limited.sh("sleep 1000 >/dev/null 2>&1 & echo $!")

    result = limited.run("python3 -c \"x = [b'a' * 2**24 for _ in range(64)]\"")

    assert (result["reason"], "512" in result["message"]) == ("oom", True)
    limited.sh(f"kill {bystander}")
    assert_unharmed(neighbour)


@pytest.mark.parametrize(("user", "most"), [("user", 32), ("root", 32 + 64)])
def test_a_process_hog_is_refused(limited, neighbour, user, most):
    assert 20 <= int(limited.sh(["python3", "-c", FORK_UNTIL_REFUSED], user=user)) <= most
    assert_unharmed(neighbour)


def test_busy_loops_get_one_cpu_and_commands_still_run(stack, limited):
    group = Cgroup(stack.layout, limited.made["id"])
    loops = limited.start("for i in 1 2 3; do timeout 60 sh -c 'while :; do :; done' & done; wait")
    began, used_s = time.monotonic(), group.usage().cpu_seconds

    assert limited.sh("sleep 2; echo answered") == "answered\n"

    share = (group.usage().cpu_seconds - used_s) / (time.monotonic() - began)
    ok(limited.delete(loops))
    assert 1 <= cpu_quota(stack, limited) <= 1.25 and 0 < share < 1.4


def test_a_full_disk_strands_nothing(limited, neighbour):
    # Allocating fills the disk without making the host write a gigabyte.
    filled = limited.run("fallocate -l 2G filler; head -c 1200M /dev/zero >rest")
    assert "No space left" in filled["stderr"]
    assert refusal(limited.put("/files", b"x" * MIB, path="/home/user/more")) == (409, "disk_full")
    assert_unharmed(neighbour)

    route = limited.start("tty", pty={})
    assert "/dev/pts/" in ok(limited.get(f"{route}/wait"))["stdout"]
    limited.nap()
    limited.sh("rm filler rest && head -c 1M /dev/zero >more")
    assert ok(limited.get())["memory_lost"] == ""


def test_metrics_follow_cpu_memory_and_disk(limited):
    before = ok(limited.get("/metrics"))["current"]
    hog = limited.start("fallocate -l 100M big; python3 -c \"import time; x = b'a' * 100 * 2**20; time.sleep(600)\"")

    def grown():
        now = ok(limited.get("/metrics"))["current"]
        sizes = (now[name] - before[name] for name in ("memory_used_bytes", "disk_used_bytes"))
        return min(sizes) > 80 * MIB and now["cpu_seconds"] > 0

    eventually(grown, 90)
    ok(limited.delete(hog))
    assert before["memory_total_bytes"] == 512 * MIB and 900 * MIB < before["disk_total_bytes"] <= 1024 * MIB


def test_the_disk_rate_holds(new_box):
    box, began = new_box(disk_io_mibps=8), time.monotonic()

    box.sh("dd if=/dev/zero of=file bs=1M count=32 conv=fsync")

    assert time.monotonic() - began > 2.5  # 4 s, less a first burst


def test_small_writes_are_limited_by_their_number(new_box):
    box, began = new_box(disk_io_mibps=30), time.monotonic()

    box.sh("python3 -", stdin=SCATTERED_WRITES)  # every other block, so that no two writes can be merged

    assert time.monotonic() - began > 2.5  # 4 s at 1,000 a second, less a first burst. Their bytes would take 0.5 s


def test_a_container_has_its_own_share_of_the_kernels_tables(stack, make_workspace, api):
    box = Workspace(api, make_workspace(**SMALL))

    assert "out of pty devices" in box.run("python3 -c 'import pty; [pty.openpty() for _ in range(129)]'")["stderr"]
    box.sh("python3 -c 'import pty; [pty.openpty() for _ in range(128)]'")
    assert box.sh("ulimit -Sn; ulimit -Hn; ulimit -Hc").split() == [str(open_files())] * 2 + ["0"]
    pid = Cgroup(stack.layout, box.made["id"]).pids()[0]
    with Path(f"/proc/{pid}/ns/user").open() as namespace:
        [owner] = struct.unpack("I", fcntl.ioctl(namespace, NS_GET_OWNER_UID, bytes(4)))
    assert owner == Path(f"/proc/{pid}").stat().st_uid != 0  # who is charged for its inotify instances


def test_a_read_only_root_has_a_scratch_folder_of_a_hard_size(new_box):
    box = new_box(read_only_root=True, scratch_mib=32)

    assert "Read-only" in box.run("touch /etc/new", user="root")["stderr"]
    assert "No space left" in box.run("echo kept >/tmp/note; head -c 64M /dev/zero >/tmp/big")["stderr"]
    box.nap()
    assert box.sh("cat /tmp/note") == "kept\n"


def test_removing_everything_harms_only_the_workspace(stack, api, new_box, neighbour):
    box = new_box()
    assert box.sh("sudo id -u") == "0\n"

    box.run("sudo rm -rf /*")

    assert refusal(box.get("/files", path="/etc/passwd", user="root")) == (404, "file_not_found")
    assert_unharmed(neighbour)
    assert new_box().sh("sudo id -u") == "0\n"  # the image and the tools are whole
    ok(api.delete(box.url))
    assert not stack.layout.machine(box.made["id"]).exists()
    assert not Cgroup(stack.layout, box.made["id"]).folder("pids").exists()


def test_a_resize_keeps_files_and_restarts_only_where_it_must(api, new_box, capabilities):
    box, live = new_box(memory_mib=256), capabilities["live_resize"]
    needs_more = "python3 -c \"x = b'a' * 330 * 2**20\""
    box.sh("echo kept >note; sleep 1000 >/dev/null 2>&1 &")
    assert box.run(needs_more)["exit_code"] != 0
    if not live:
        assert refusal(api.patch(box.url, json={"memory_mib": 512, "restart": False})) == (409, "restart_required")

    ok(api.patch(box.url, json={"memory_mib": 512}))
    assert box.sh(f"{needs_more} && cat note && (pgrep -c sleep; true)") == f"kept\n{int(live)}\n"

    ok(api.patch(box.url, json={"disk_gib": 2}))
    assert int(box.sh("df --output=size -BM / | tr -dc 0-9")) > 1900
    assert box.read("note") == b"kept\n"


@pytest.mark.slow
def test_more_cpus_raise_the_quota(stack, api, new_box):
    box = new_box()
    ok(api.patch(box.url, json={"cpu": 2}))

    assert cpu_quota(stack, box) >= 2
    assert int(box.sh("nproc")) >= 2
