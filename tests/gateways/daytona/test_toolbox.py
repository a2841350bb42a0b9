import base64
import os

import httpx
import pytest
from daytona import (
    CodeRunParams,
    FileDownloadRequest,
    FileUpload,
    PtySize,
    SessionExecuteRequest,
)
from daytona.common import errors

from tests.support import eventually


def test_exec(sandbox):
    done = sandbox.process.exec("echo $GIVEN $MORE; pwd >&2; exit 7", cwd="/tmp", env={"MORE": "here"})
    assert (done.exit_code, done.result) == (7, "at create here\n/tmp\n")
    assert sandbox.process.exec("seq 400000").result.split() == [str(n + 1) for n in range(400_000)]
    with pytest.raises(errors.DaytonaProcessExecutionTimeoutError):
        sandbox.process.exec("sleep 60", timeout=1)
    sandbox.update_env({"LATER": "set"})
    assert sandbox.process.exec("echo $LATER").result == "set\n"
    assert sandbox.get_user_home_dir() == sandbox.get_work_dir() == "/home/user"
    assert sandbox.get_metrics_latest().mem_total == 2**30
    assert eventually(sandbox.get_metrics)[-1].cpu_count == 1


def test_a_python_program_has_arguments_an_exit_code_and_its_own_traceback(sandbox):
    done = sandbox.process.code_run("import sys; print(sys.argv[1:]); sys.exit(4)", CodeRunParams(argv=["a b", "-c"]))
    assert (done.exit_code, done.result) == (4, "['a b', '-c']\n")
    failed = sandbox.process.code_run("\n1 / 0")
    assert (failed.exit_code, failed.result.count("File "), '"<code>", line 2' in failed.result) == (1, 1, True)


def test_charts_come_as_data_and_as_pictures(sandbox):
    done = sandbox.process.code_run(
        "import datetime, matplotlib.pyplot as plt\n"
        "plt.bar(['a', 'b'], [1, 2]); plt.title('Bars'); plt.show(); print('between')\n"
        "plt.plot([datetime.date(1970, 1, 2), datetime.date(1970, 1, 3)], [3, 4]); plt.show()\n"
        "_, (left, right) = plt.subplots(1, 2); left.pie([1, 3]); right.boxplot([1, 2, 3]); plt.show()"
    )
    bars, line, both = done.artifacts.charts
    assert done.result == "between\n"
    assert (bars.title, [(bar.label, float(bar.value)) for bar in bars.elements]) == ("Bars", [("a", 1), ("b", 2)])
    assert line.elements[0].points == [[86400, 3], [172800, 4]]
    assert (both.type, [part.type for part in both.elements]) == ("composite_chart", ["pie", "box_and_whisker"])
    assert base64.b64decode(bars.png).startswith(b"\x89PNG")


@pytest.mark.slow
def test_typescript_and_javascript_programs(create):
    typed = create(language="typescript").process
    program = "import os from 'os'; const n: number = 2; console.log(os.EOL.length + n, process.argv.slice(2))"
    assert typed.code_run(program, CodeRunParams(argv=["x"])).result == "3 [ 'x' ]\n"
    assert typed.code_run("console.log(await Promise.resolve(5 as number))").result == "5\n"
    assert create(language="javascript").process.code_run("process.exit(6)").exit_code == 6


async def test_sessions_keep_state_take_input_and_stream_logs(sandbox):
    process, out, err = sandbox.process, [], []

    def run(command, **options):
        return process.execute_session_command("work", SessionExecuteRequest(command=command, **options))

    with pytest.raises(errors.DaytonaNotFoundError):
        run("true")
    process.create_session("work")
    run("cd /tmp; export KEPT=yes")
    done = run("echo $KEPT $PWD; echo oops >&2; false")
    assert (done.stdout, done.stderr, done.exit_code) == ("yes /tmp\n", "oops\n", 1)
    asking = run("read name; echo hello $name; echo € >&2", run_async=True).cmd_id
    assert process.get_session_command("work", asking).exit_code is None
    process.send_session_command_input("work", asking, "you")
    await process.get_session_command_logs_async("work", asking, out.append, err.append)
    assert ("".join(out), "".join(err)) == ("hello you\n", "€\n")
    assert process.get_session_command_logs("work", asking).stdout == "hello you\n"
    assert [command.exit_code for command in process.get_session("work").commands] == [0, 1, 0]
    process.delete_session("work")
    assert "work" not in [session.session_id for session in process.list_sessions()]


def test_a_pty_outlives_its_socket(sandbox):
    sandbox.process.create_pty_session("shell", cwd="/tmp", envs={"WORD": "lent"}).disconnect()
    assert sandbox.process.resize_pty_session("shell", PtySize(rows=30, cols=100)).cols == 100
    with pytest.raises(errors.DaytonaError, match="already"):
        sandbox.process.create_pty_session("shell")
    pty, seen = sandbox.process.connect_pty_session("shell"), []
    pty.send_input("echo $WORD $PWD $(stty size); exit 5\n")
    assert pty.wait(seen.append, timeout=60).exit_code == 5
    pty.disconnect()
    assert b"lent /tmp 30 100" in b"".join(seen)
    with pytest.raises(errors.DaytonaNotFoundError):
        sandbox.process.get_pty_session_info("shell")


def test_revoking_a_key_ends_its_pty_and_its_signed_urls(team, sandbox, with_key):
    key = team.api.post("/keys", json={"name": "brief"}).json()
    same = with_key(key["token"]).get(sandbox.id)
    pty, url = same.process.create_pty_session("revoked"), same.download_url("/etc/passwd")
    team.api.delete(f"/keys/{key['id']}").raise_for_status()
    assert "revoked" in pty.wait(timeout=60).error
    pty.disconnect()
    assert httpx.get(url).status_code == 401
    sandbox.process.kill_pty_session("revoked")


def test_the_interpreter_keeps_variables_by_context(sandbox):
    run = sandbox.code_interpreter.run_code
    run("x = 41")
    assert run("import os; print(x + 1, os.environ['A'])", envs={"A": "b"}).stdout == "42 b\n"
    other = sandbox.code_interpreter.create_context("/tmp")
    assert run("x", context=other).error.name == "NameError"
    assert [context.id for context in sandbox.code_interpreter.list_contexts()] == [other.id]
    sandbox.code_interpreter.delete_context(other)
    with pytest.raises(errors.DaytonaTimeoutError):
        run("import time; time.sleep(60)", timeout=1)


def test_files_go_up_and_down_whatever_their_names(sandbox):
    contents = {'up/naïve "name" 100%.bin': os.urandom(3 * 2**20), "up/empty": b"", "up/a;b\\c": b"\r\n--"}
    sandbox.fs.upload_files([FileUpload(data, path) for path, data in contents.items()])
    *found, missing = sandbox.fs.download_files([FileDownloadRequest(path) for path in [*contents, "up/none"]])
    assert {each.source: each.result for each in found} == contents
    assert missing.error_details.code == "FILE_NOT_FOUND"
    with pytest.raises(errors.DaytonaError, match="/etc/denied"):
        sandbox.fs.upload_files([FileUpload(b"no", "/etc/denied"), FileUpload(b"yes", "up/after")])
    assert b"".join(sandbox.fs.download_file_stream("up/after")) == b"yes"


def test_files_are_arranged_and_searched(sandbox):
    fs = sandbox.fs
    fs.create_folder("tree/inner", "750")
    fs.upload_file(b"one\nold word\n", "tree/first.txt")
    fs.move_files("tree/first.txt", "tree/inner/moved.txt")
    fs.set_file_permissions("tree/inner/moved.txt", mode="600")
    assert [each.success for each in fs.replace_in_files(["tree/inner/moved.txt", "none"], "old", "new")] == [
        True,
        False,
    ]
    assert [(each.name, each.permissions) for each in fs.list_files("tree", 2)] == [
        ("inner", "0750"),
        ("moved.txt", "0600"),
    ]
    assert [(each.line, each.content) for each in fs.find_files("tree", "new")] == [(2, "new word")]
    assert fs.search_files("tree", "*.txt").files == ["/home/user/tree/inner/moved.txt"]
    fs.delete_file("tree", recursive=True)
    with pytest.raises(errors.DaytonaFileNotFoundError):
        fs.get_file_info("tree")


def test_a_signed_url_is_good_for_one_path_until_the_key_is_rotated(sandbox):
    assert httpx.post(sandbox.upload_url("signed"), files={"file": b"by link"}).status_code == 200
    url = sandbox.download_url("signed")
    reply = httpx.get(url)
    assert (reply.text, reply.headers["Content-Security-Policy"]) == ("by link", "sandbox")
    for other in (url.replace("path=signed", "path=.bashrc"), url.partition("&")[0]):
        assert httpx.get(other).status_code == 401
    sandbox.rotate_signing_key()
    assert (httpx.get(url).status_code, httpx.get(sandbox.download_url("signed")).status_code) == (401, 200)


def test_git(sandbox):
    git, fs = sandbox.git, sandbox.fs
    git.init("hub", bare=True, initial_branch="main")
    git.init("ours", initial_branch="main")
    fs.upload_file(b"1", "ours/file")
    assert [(each.name, each.worktree) for each in git.status("ours").file_status] == [("file", "Untracked")]
    git.add("ours", ["file"])
    first = git.commit("ours", "First", "Ada", "ada@example.com").sha
    git.remote_add("ours", "origin", "/home/user/hub")
    git.push("ours", set_upstream=True)
    git.clone("/home/user/hub", "theirs", branch="main")
    fs.upload_file(b"2", "theirs/file")
    git.add("theirs", ["."])
    git.commit("theirs", "Second", "Ada", "ada@example.com")
    assert git.status("theirs").ahead == 1
    git.push("theirs")
    git.pull("ours")
    assert (fs.download_file("ours/file"), git.remote_get("ours", "origin")) == (b"2", "/home/user/hub")
    git.reset("ours", target=first)
    git.restore("ours", ["file"])
    assert fs.download_file("ours/file") == b"1"
    with pytest.raises(errors.DaytonaGitPushRejectedError):
        git.push("ours")

    git.create_branch("ours", "side")
    with pytest.raises(errors.DaytonaGitBranchExistsError):
        git.create_branch("ours", "side")
    git.checkout_branch("ours", "main")
    git.delete_branch("ours", "side")
    assert git.branches("ours").branches == ["main"]
    with pytest.raises(errors.DaytonaGitBranchNotFoundError):
        git.checkout_branch("ours", "side")

    git.configure_user("Ada", "ada@example.com")
    git.set_config("core.editor", "nano", "local", "ours")
    assert [git.get_config(key) for key in ("user.name", "core.editor")] == ["Ada", None]
    git.dangerously_authenticate("ada", "token", "example.com")
    assert fs.download_file(".git-credentials") == b"https://ada:token@example.com\n"
