"""What a suspend keeps, and what is left when memory cannot be kept."""

import os
import time

import pytest

from machines.cgroups import Cgroup
from tests.support import eventually
from tests.support.api import ok

LOGS = "/home/user/rounds /etc/rounds /data/rounds"


def in_shell(box, command):
    return ok(box.post("/sessions/main/exec", command=command))["stdout"]


def test_suspended_means_no_process_or_a_frozen_one_and_says_which(stack, box, capabilities):
    group = Cgroup(stack.layout, box.made["id"])
    assert box.sh("echo awake") == "awake\n" and group.pids()

    box.nap()

    if capabilities["saves_memory"]:
        assert (ok(box.get())["memory"], group.pids()) == ("saved", [])
    else:
        assert (ok(box.get())["memory"], group.is_frozen()) == ("resident", True)


def test_ten_rounds_keep_every_unsynced_write_and_every_process(box):
    counter = box.sh("(i=0; while :; do echo $((i+=1)) >>count; sleep 0.2; done) >/dev/null 2>&1 & echo $!").strip()
    shell = in_shell(box, "X=5; echo $$")

    for number in range(1, 11):
        box.sh(f"for log in {LOGS}; do echo {number} >>$log; done", user="root")
        if number in (2, 6):
            ok(box.api.patch(box.url, json={"idle_timeout_s": 1}))
            box.sh(f"kill -STOP {counter}")  # under emulation it counts as a busy CPU
            eventually(lambda: ok(box.get())["state"] == "suspended", 90)
            ok(box.api.patch(box.url, json={"idle_timeout_s": 0}))
            box.sh(f"kill -CONT {counter}")
        else:
            box.nap()

    assert box.sh(f"cat {LOGS}").split() == [str(number) for number in range(1, 11)] * 3
    assert in_shell(box, "echo $X $$") == f"5 {shell}"
    before = len(box.read("count"))
    eventually(lambda: len(box.read("count")) > before)
    counted = box.sh(f"kill {counter}; cat count").split()
    assert counted == [str(number) for number in range(1, len(counted) + 1)]


def test_a_program_on_a_pty_goes_on(box):
    route = box.start("X=5; read line; echo got $line $X", pty={}, keep_stdin=True)
    box.nap()

    ok(box.post(f"{route}/stdin", stdin="typed\n"))

    assert "got typed 5" in ok(box.get(f"{route}/wait"))["stdout"]


@pytest.mark.parametrize("folder", ["/home/user", "/data"])
def test_a_deleted_file_that_is_open_survives(box, runtime, folder):
    in_shell(box, f"cd {folder}; echo kept >f; exec 7<f; rm f; cd")

    box.nap()

    assert ok(box.get())["memory"] == ("saved" if runtime == "microvm" else "resident")
    assert in_shell(box, "cat <&7; exec 7<&-") == "kept\n"


def test_the_clock_is_right_for_the_first_command(box):
    box.nap()
    time.sleep(4)
    ok(box.post("/resume"))

    before = time.time()
    assert before - 1 <= float(box.sh("date +%s.%N")) <= time.time() + 1


def test_workspaces_from_one_image_draw_different_bytes(new_box):
    boxes = [new_box(), new_box()]
    drawn = [each.sh("od -An -N16 -tx8 /dev/urandom; echo $ROOST_WORKSPACE_ID").split() for each in boxes]

    assert drawn[0][:2] != drawn[1][:2]
    assert [words[2] for words in drawn] == [each.made["id"] for each in boxes]


def test_losing_the_memory_loses_no_file_and_is_reported(stack, box, capabilities):
    box.sh("for file in /etc/last /data/last; do echo unsynced >$file; done", user="root")
    box.nap()

    if capabilities["saves_memory"]:
        for name in ("memory.img", "pages.img"):
            if (image := stack.layout.machine(box.made["id"]) / name).exists():
                os.truncate(image, 4096)
    else:
        Cgroup(stack.layout, box.made["id"]).kill()

    assert box.sh("cat /etc/last /data/last") == "unsynced\n" * 2
    assert "booted from its disks" in ok(box.get())["memory_lost"]


def test_a_stop_keeps_files_and_settings_and_ends_processes(box):
    box.sh("echo kept | tee /tmp/note >/data/note; sleep 1000 >/dev/null 2>&1 &")

    ok(box.post("/stop"))
    ok(box.post("/start"))

    assert box.sh("cat /tmp/note /data/note; echo $B $USER; pgrep -c sleep; true") == "kept\nkept\nnew user\n0\n"


@pytest.mark.slow
def test_thirty_restores_in_a_row(box):
    shell = in_shell(box, "echo $$")
    for _ in range(30):
        box.nap()
        assert in_shell(box, "echo $$") == shell
