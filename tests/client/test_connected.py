import json
import os
import random
import signal
import subprocess

import pytest

from tests.support import eventually, run
from tests.support.console import Console
from tests.support.servers import exchange, start_echo

DATA = random.Random(1).randbytes(6 * 2**20)


def test_exec_passes_bytes_and_the_exit_code(roost, name):
    done = roost.run(
        "exec", "-e", "A=b", "-w", "/tmp", "-u", "root", name, "cat; echo $A $PWD $USER >&2; exit 7", stdin=DATA
    )
    assert (done.returncode, done.stderr) == (7, b"b /tmp root\n") and done.stdout == DATA
    assert roost("exec", name, "--", "printf", "%s|", "a b", "$HOME", "-n") == "a b|$HOME|-n|"
    assert roost("exec", name, "head -c 3", stdin=b"abc" * 2**22) == "abc"
    done = roost.run("exec", "--json", name, "echo hi; exit 2")
    assert (done.returncode, json.loads(done.stdout)["stdout"]) == (2, "hi\n")


def test_exec_tells_its_own_failures_from_the_commands(roost, name):
    assert "Killed after" in roost.failure("exec", "--timeout-s", 0.2, name, "sleep 600", code=124)
    assert "no workspace" in roost.failure("exec", "misspelt", "true", code=255)
    assert "/nowhere" in roost.failure("exec", "-w", "/nowhere", name, "true", code=255)
    assert "not known" in roost.failure("exec", name, "true", code=255, ROOST_API_KEY="wrong")


def test_sockets_need_the_right_to_use_the_workspace(api, roost, name):
    reader = api.post("/keys", json={"name": "reader", "scopes": ["read"]}).json()["token"]
    assert "scope 'use'" in roost.failure("exec", name, "true", code=255, ROOST_API_KEY=reader)


def test_ctrl_c_ends_the_command(api, roost, workspace, name):
    for flags in ([], ["-t"]):
        with Console(roost.argv("exec", *flags, name, "echo go; sleep 7020"), env=roost.env) as console:
            console.expect("go")
            console.type("\x03")
            assert console.process.wait(60) == 130
        eventually(lambda: run(api, workspace, "pgrep -fx 'sleep 7020'")["exit_code"] == 1)


def test_a_shell_is_left_running_and_found_again(api, roost, workspace, name):
    with Console(roost.argv("shell", name), env=roost.env) as console:
        console.expect("$ ")
        assert "30 90" in console.run("X=5; stty size")
        console.resize(100, 40)
        eventually(lambda: "40 100" in console.run("stty size"))
        assert "\n200000\r" in console.run("seq 200000")
        assert "/home/user: Is a directory" in console.run("~/../user 2>&1 | sed s,/../user,,")
        api.post(f"/workspaces/{workspace['id']}/suspend")
        console.run("echo ear''lier")
        console.type("~.")
        assert console.process.wait(60) == 0
    with Console(roost.argv("shell", name), env=roost.env) as console:
        console.expect("earlier")
        console.type("exit $X\r")
        console.expect("exit $X")
        assert console.process.wait(60) == 5


@pytest.mark.slow
def test_a_shell_outlives_the_web_server(stack, roost, name):
    with Console(roost.argv("shell", name, "lasting"), env=roost.env) as console:
        console.expect("$ ")
        console.run("X=5")
        os.kill(stack.pid("web"), signal.SIGKILL)
        console.expect("reconnecting")
        console.expect("DONE")
        assert "=5=" in console.run("echo =$X=")


def test_forward(api, roost, workspace, name):
    start_echo(api, workspace, 8123)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(roost.argv("forward", name, "0:8123", "0:8124"), env=roost.env, **pipes) as process:
        try:
            served, closed = (int(process.stdout.readline().split()[1].split(":")[1]) for _ in range(2))
            assert exchange(served, DATA) == DATA + b"bye"
            assert exchange(closed, b"anyone?") == b""
            assert "listens on port 8124" in process.stderr.readline()
            assert "Cannot listen" in roost.failure("forward", name, f"{served}:8123", code=255)
        finally:
            process.kill()


def test_cp_a_file(api, roost, workspace, name, tmp_path):
    (tmp_path / "a..b").write_bytes(DATA)
    (tmp_path / "a..b").chmod(0o750)
    with Console(roost.argv("cp", tmp_path / "a..b", f"{name}:"), env=roost.env) as console:
        console.expect("6.3/6.3 MB")
        assert console.process.wait(60) == 0
    roost("cp", f"{name}:a..b", f"{tmp_path}/new/")
    assert (tmp_path / "new/a..b").read_bytes() == DATA and (tmp_path / "new/a..b").stat().st_mode & 0o777 == 0o750
    roost("cp", "-", f"{name}:/tmp/piped", stdin=b"piped")
    assert roost("cp", f"{name}:/tmp/piped", "-") == "piped"
    assert "No such file" in roost.failure("cp", f"{name}:nothing", tmp_path / "a..b")
    assert "No such file" in roost.failure("cp", tmp_path / "nothing", f"{name}:")
    assert (tmp_path / "a..b").read_bytes() == DATA


def test_cp_a_folder(api, roost, workspace, name, tmp_path):
    (tmp_path / "tree/empty").mkdir(parents=True)
    (tmp_path / "tree/żółć").write_bytes(DATA)
    (tmp_path / "tree/python").symlink_to("/usr/bin/python3")
    roost("cp", tmp_path / "tree", f"{name}:/tmp")
    assert run(api, workspace, "ls /tmp/tree")["stdout"] == "empty\npython\nżółć\n"
    roost("cp", f"{name}:/tmp/tree", tmp_path / "back")
    assert (tmp_path / "back/żółć").read_bytes() == DATA and (tmp_path / "back/empty").is_dir()
    assert str((tmp_path / "back/python").readlink()) == "/usr/bin/python3"
