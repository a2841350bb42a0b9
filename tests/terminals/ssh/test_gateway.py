import contextlib
import os
import random
import socket
import subprocess

import pytest

from tests.support import eventually, run
from tests.support.console import Console
from tests.support.servers import exchange, start_echo
from tests.support.stack import free_port

DATA = random.Random(1).randbytes(6 * 2**20)


def state(api, workspace):
    return api.get(f"/workspaces/{workspace['id']}").json()["state"]


def terminals(api, workspace):
    return [item["name"] for item in api.get(f"/workspaces/{workspace['id']}/terminals").json()["items"]]


@contextlib.contextmanager
def background(argv):
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    (tmp_path / "tree/big").write_bytes(DATA)
    (tmp_path / "tree/sub/żółć and space").write_text("text")
    (tmp_path / "tree/sub/żółć and space").chmod(0o750)
    os.utime(tmp_path / "tree/big", (10**9, 10**9))
    return tmp_path / "tree"


def describe(folder):
    return {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mode, int(path.stat().st_mtime))
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_a_command_has_its_streams_and_exit_code_and_is_recorded(api, laptop, workspace, target):
    command = "cat; echo $USER $PWD $A $LC_TIME >&2; exit 7"
    done = laptop.run("ssh", "-o", "SetEnv=A=b LC_TIME=xx_XX", target, command, stdin=DATA)
    assert (done.returncode, done.stderr) == (7, b"user /home/user b\n") and done.stdout == DATA
    assert laptop.output("ssh", "-T", f"{workspace['id']}@roost", stdin=b"echo $((6 * 7))\n") == b"42\n"
    assert laptop.output("ssh", "-tt", target, "stty size") == b"24 80\r\n"

    def records():
        items = api.get(f"/workspaces/{workspace['id']}/activity").json()["items"]
        return [(item["key_name"], item["exit_code"]) for item in items if item["command"] == command]

    eventually(lambda: records() == [("SSH: me@laptop", 7)])


def test_connecting_wakes_the_workspace(api, laptop, workspace, target):
    assert api.post(f"/workspaces/{workspace['id']}/suspend").json()["state"] == "suspended"
    assert laptop.output("ssh", target, "echo awake") == b"awake\n"


def test_a_command_is_hung_up_when_its_client_goes(api, laptop, workspace, target):
    with background(laptop.argv("ssh", target, "echo go; sleep 7010")) as process:
        assert process.stdout.readline() == b"go\n"
    eventually(lambda: run(api, workspace, "pgrep -fx 'sleep 7010'")["exit_code"] == 1)


def test_a_shell_follows_its_window_and_sleeps_with_the_workspace(api, laptop, workspace, target):
    with Console(laptop.argv("ssh", target)) as console:
        console.expect("$ ")
        assert "30 90" in console.run("X=5; stty size")
        console.resize(100, 40)
        eventually(lambda: "40 100" in console.run("stty size"))
        api.post(f"/workspaces/{workspace['id']}/suspend")
        assert state(api, workspace) == "suspended"
        assert "=5=" in console.run("echo =$X=")
        console.type("exit 3\r")
        assert console.process.wait(60) == 3


def test_only_a_named_terminal_outlives_its_connection(api, laptop, workspace, target):
    for login in (target, target.replace("@", "/work@")):
        with Console(laptop.argv("ssh", login)) as console:
            console.expect("$ ")
            console.run("X=5; echo ear''lier")
    eventually(lambda: terminals(api, workspace) == ["work"])
    with Console(laptop.argv("ssh", login)) as console:
        console.expect("earlier")
        console.expect("DONE")
        assert "=5=" in console.run("echo =$X=")


def test_sftp(api, laptop, workspace, target, tree, tmp_path):
    script = f"""
        mkdir sftp\ncd sftp\nput -fpr {tree}\nrename tree moved\nget -pr moved {tmp_path}/back
        ln -s moved/big soft\nln moved/big hard\nchmod 600 hard\nrm moved/big\nmkdir gone\nrmdir gone\ndf\nls -l
    """
    listing = laptop.output("sftp", "-b-", target, stdin=script.encode()).decode()
    assert describe(tmp_path / "back") == describe(tree)
    assert "-rw-------" in listing and "user" in listing and "%Capacity" in listing
    assert run(api, workspace, "cd sftp; ls; readlink soft")["stdout"] == "hard\nmoved\nsoft\nmoved/big\n"
    for line, complaint in {"get /etc/shadow /dev/null": b"Permission denied", "get nothing": b"not found"}.items():
        done = laptop.run("sftp", "-b-", target, stdin=line.encode())
        assert done.returncode == 1 and complaint in done.stderr


def test_sftp_lists_a_long_folder(api, laptop, workspace, target):
    run(api, workspace, "mkdir many; cd many; touch {1..350}")
    assert laptop.output("sftp", "-b-", target, stdin=b"@ls -1 many").count(b"many/") == 350


@pytest.mark.parametrize("protocol", ["-s", "-O"])
def test_scp(laptop, target, tree, tmp_path, protocol):
    laptop.output("scp", protocol, "-pr", tree, f"{target}:~/scp{protocol}")
    laptop.output("scp", protocol, "-pr", f"{target}:scp{protocol}", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)


def test_rsync(laptop, target, tree, tmp_path):
    for ends in ((f"{tree}/", f"{target}:rsync"), (f"{target}:rsync/", tmp_path / "back")):
        subprocess.run(["rsync", "-a", "-e", laptop.ssh_command, *ends], check=True, timeout=120)
    assert describe(tmp_path / "back") == describe(tree)


def test_git_push_and_clone(api, laptop, workspace, target, tree, tmp_path):
    def git(*arguments):
        settings = {"GIT_SSH_COMMAND": laptop.ssh_command, "GIT_CONFIG_GLOBAL": os.devnull}
        argv = ["git", "-C", tree, "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        subprocess.run(argv, env=os.environ | settings, check=True, timeout=120)

    run(api, workspace, "git init --bare -b main project.git")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "First")
    git("push", f"{target}:project.git", "main")
    assert run(api, workspace, "git -C project.git log --format=%s")["stdout"] == "First\n"
    git("clone", f"{target}:project.git", tmp_path / "clone")
    assert (tmp_path / "clone/big").read_bytes() == DATA


@pytest.mark.parametrize(("where", "destination"), [(8123, "localhost:8123"), ("/tmp/echo.sock", "/tmp/echo.sock")])
def test_a_forwarded_port_leads_into_the_guest_and_wakes_it(api, laptop, workspace, target, where, destination):
    start_echo(api, workspace, where)
    port = free_port()
    with background(laptop.argv("ssh", "-N", "-L", f"127.0.0.1:{port}:{destination}", target)):
        assert exchange(port, DATA) == DATA + b"bye"
        api.post(f"/workspaces/{workspace['id']}/suspend")
        assert exchange(port, b"again ") == b"again bye"


def test_forwarding_never_reaches_the_host(laptop, target):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        done = laptop.run("ssh", "-W", f"127.0.0.1:{port}", target)
        assert done.returncode == 255 and b"Nothing in the workspace listens" in done.stderr
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()
    remote = f"127.0.0.1:{free_port()}:127.0.0.1:{port}"
    done = laptop.run("ssh", "-o", "ExitOnForwardFailure=yes", "-R", remote, target, "true")
    assert done.returncode == 255 and b"forwarding failed" in done.stderr


def test_a_stopped_workspace_says_so(api, laptop, make_workspace):
    workspace = make_workspace()
    api.post(f"/workspaces/{workspace['id']}/stop")
    done = laptop.run("ssh", f"{workspace['name']}@roost", "true")
    assert done.returncode == 255 and b"stopped" in done.stderr
