import secrets
import subprocess

import pytest

from tests.support import eventually, run
from tests.support.console import Console
from tests.support.stack import free_port


def test_login_keeps_the_key_private_and_sends_it_nowhere_else(stack, logged_out, tmp_path, name):
    roost, saved = logged_out, tmp_path / ".config/roost/login.json"
    assert "roost login" in roost.failure("ls")
    assert "not known" in roost.failure("login", stack.url, stdin=b"roost_wrong\n") and not saved.exists()
    assert "Logged in" in roost("login", f"{stack.url}/", stdin=f"\ufeff{stack.api_key}\r\n".encode())
    assert saved.stat().st_mode & 0o777 == 0o600
    assert name in roost("ls")
    assert "not logged in" in roost.failure("ls", ROOST_URL=f"http://127.0.0.1:{free_port()}")
    saved.write_text("{")
    assert "damaged" in roost.failure("ls")
    roost("logout")
    assert not saved.exists()


def test_a_wrong_address_is_named(stack, roost):
    assert "failed" in roost.failure("ls", ROOST_URL=f"http://127.0.0.1:{free_port()}")
    assert "not as Roost does" in roost.failure("ls", ROOST_URL=f"{stack.url}/elsewhere")
    assert "not an address" in roost.failure("ls", ROOST_URL="127.0.0.1:x")


def test_names_and_labels_stay_text_and_names_complete(roost, name):
    table = roost("ls", "-l", "note")
    assert table.startswith("NAME") and name in table and "\x1b" not in table
    words = {"_ROOST_COMPLETE": "bash_complete", "COMP_WORDS": "roost shell cli", "COMP_CWORD": "2"}
    assert f"plain,{name}\n" in roost(**words)
    assert not roost(**words, ROOST_API_KEY="wrong").strip()


def test_a_workspace_and_a_volume_from_creation_to_deletion(api, roost, tmp_path):
    name = f"w{secrets.token_hex(4)}"
    assert roost.json("volume", "create", name, "--size-gib", 1)["size_gib"] == 1
    flags = ["--runtime", "Container", "--volume", f"{name}:/mnt/v", "-e", "TERM", "-l", f"run={name}"]
    (tmp_path / ".env").write_bytes('\ufeffA="b c"\r\n\r\n# note\r\nTERM=overridden\r\n'.encode())
    (tmp_path / "setup.sh").write_bytes(b"touch /tmp/set-up\r\n")
    made = roost.json("create", name, *flags, "--env-file", tmp_path / ".env", "--script", tmp_path / "setup.sh")
    assert run(api, made, "echo $A $TERM; mountpoint /mnt/v")["stdout"] == "b c xterm\n/mnt/v is a mountpoint\n"
    eventually(lambda: run(api, made, "test -e /tmp/set-up")["exit_code"] == 0)
    assert "already has" in roost.failure("create", name, "--runtime", "container")
    assert "suspended" in roost("suspend", name)
    assert roost("ls", "-q", "--state", "suspended", "-l", f"run={name}") == f"{made['id']}\n"
    assert roost.json("resume", name)["state"] == "running"
    assert roost.json("volume", "detach", name, name, "--restart")["attachments"] == []
    assert "/data" in roost("volume", "attach", name, name, "--restart")
    assert roost.json("usage", name)["cost"] > 0
    assert name in roost("usage", "--by", "label:run")

    assert "--yes" in roost.failure("rm", name, code=2)
    assert "no workspace" in roost.failure("rm", "-y", name, "misspelt")
    with Console(roost.argv("rm", name), env=roost.env) as console:
        console.expect(f"Delete {name}")
        console.type("y\r")
        assert console.process.wait(120) == 0
    assert api.get(f"/workspaces/{name}").status_code == 404
    roost("volume", "rm", "-y", name)
    assert name not in roost("volume", "ls")


def test_snapshots_and_forks(api, roost, make_workspace):
    workspace, label = make_workspace(), f"fork={secrets.token_hex(4)}"
    name = workspace["name"]
    run(api, workspace, "echo before >f")
    taken = roost.json("snapshot", "create", name, "good")
    assert taken["id"] in roost("snapshot", "ls", name)
    run(api, workspace, "echo after >f")
    children = roost.json("fork", name, "-n", 2, "-l", label)
    assert [run(api, child, "cat f")["stdout"] for child in children] == ["after\n"] * 2
    assert len(roost.json("rm", "-y", "-l", label)) == 2
    roost("snapshot", "restore", "-y", name, taken["id"])
    assert run(api, workspace, "cat f")["stdout"] == "before\n"
    roost("snapshot", "rm", "-y", taken["id"])
    assert api.get(f"/snapshots/{taken['id']}").status_code == 404


def test_ssh_keys(stack, roost, tmp_path):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "from-cli", "-f", tmp_path / "key"], check=True
    )
    assert "not sent" in roost.failure("ssh-key", "add", tmp_path / "key")
    assert f"ssh -p {stack.ssh_port} " in roost.run("ssh-key", "add", tmp_path / "key.pub").stderr.decode()
    assert "from-cli" in roost("ssh-key", "ls")
    roost("ssh-key", "rm", "from-cli")
    assert "0 SSH keys" in roost.failure("ssh-key", "rm", "from-cli")


@pytest.mark.parametrize(
    "arguments", ["cp a b", "cp a:b c:d", "forward w 70000", "create -l novalue", "exec w -t ls", "rm", "shell w"]
)
def test_wrong_usage_is_refused_before_any_request(logged_out, arguments):
    assert "Usage:" in logged_out.failure(*arguments.split(), code=2)
