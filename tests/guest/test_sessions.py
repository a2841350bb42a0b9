import functools

import pytest

from machines.errors import GuestError
from tests.support import eventually


@pytest.fixture
def run(guest, name):
    yield functools.partial(guest.run, session=name, timeout_s=30)
    guest.ask("sessions.delete", name=name)


def test_folder_variables_functions_and_status_last(run, guest):
    run("cd /etc; A=1; declare -a B=(2); f() { echo 3; }; alias g='echo 4'; (exit 5)")
    guest.suspend()
    guest.start()
    result = run("echo $? $PWD $A $B $(f) $(g); echo oops >&2")
    assert (result["stdout"], result["stderr"]) == (b"5 /etc 1 2 3 4\n", b"oops\n")


def test_a_command_has_input_and_variables_of_its_own(run):
    assert run("cat; echo $A $PWD", stdin=b"in ", env={"A": "it's"}, cwd="/tmp")["stdout"] == b"in it's /tmp\n"
    assert run("cat; echo $A")["stdout"] == b"\n"


def test_a_heredoc_and_an_unclosed_quote_do_not_hang(run, name):
    assert run(f"cat >/tmp/{name} <<END\nok\nEND")["exit_code"] == 0
    result = run('echo "unclosed')
    assert result["exit_code"] == 2 and b"unexpected EOF" in result["stderr"]
    assert run(f"cat /tmp/{name}")["stdout"] == b"ok\n"


def test_strict_mode_and_exit_report_their_codes(run):
    results = [run(each) for each in ("cd /etc; set -euo pipefail", "false", "echo ok", "exit 7", "pwd")]
    assert [result["exit_code"] for result in results] == [0, 1, 0, 7, 0]
    assert [result["stdout"] for result in results] == [b"", b"", b"ok\n", b"", b"/etc\n"]
    assert results[3]["shell_restarted"] and "shell ended" in results[3]["message"]
    assert not results[4]["shell_restarted"]


HARMLESS = [
    *("cat", "read x", "python3", "bash", "break", "continue", "return 3", "echo a \\", "if true; then", "echo $("),
    *("cat <<END", "echo 'a", "", "# nothing", "echo hi!!", "set -n", "set -x", "set -v", "set -u; echo $nope"),
    *("set -C", "set -o posix", "set -o vi", "set -m", "exec >/dev/null 2>&1", "exec <&-", "exec 3>&- 4>&- 9>&-"),
    *("PATH=", "IFS=0123456789", "PS1=x PROMPT_COMMAND='echo y'", "source ~/.bashrc", "kill $$", "kill -INT $$"),
    *("echo() { :; }; printf() { :; }; source() { :; }", "alias echo=: builtin=:", "trap 'echo t' DEBUG", "umask 777"),
    *("sleep 600 &", "yes | head -1", "sh -c 'kill -INT $$'", "echo ${x?}", "echo $((1/0))", "readonly KEPT; KEPT=2"),
]
FATAL = ["exec true", "exec bash", "kill -9 $$", "builtin() { :; }", "enable -n echo", "logout; exit", "ulimit -n 3"]


@pytest.mark.parametrize("command", HARMLESS)
def test_odd_input_leaves_the_shell_whole(run, command):
    run("KEPT=ok")
    assert run(command)["reason"] == "exited"
    assert b"ok\n" in run('/bin/echo "$KEPT"')["stdout"]


@pytest.mark.parametrize("command", FATAL)
def test_a_ruined_shell_is_replaced_with_notice(run, command):
    result = run(command)
    assert result["shell_restarted"] and result["reason"] != "timeout"
    assert (after := run("echo ok"))["stdout"] == b"ok\n", after


@pytest.mark.parametrize(
    "command",
    [
        "sleep 600",
        "while :; do :; done",
        "f() { while :; do sleep 9; done; }; f",
        "wait",
        "kill -STOP $$",
        "x=$(sleep 600)",
    ],
)
def test_a_timeout_ends_the_command_and_spares_the_session(run, name, command):
    run("KEPT=ok; sleep 600 & JOB=$!")
    result = run(f"{command}; touch /tmp/{name}", timeout_s=0.3)
    assert (result["reason"], result["shell_restarted"]) == ("timeout", False)
    assert run(f"kill -0 $JOB && test ! -e /tmp/{name} && echo $KEPT")["stdout"] == b"ok\n"


def test_a_shell_that_ignores_interrupts_is_replaced(run):
    run("true")  # so that the timeout does not end it while it is still starting
    result = run("trap '' INT; while :; do :; done", timeout_s=2)
    assert (result["reason"], result["shell_restarted"]) == ("timeout", True)
    assert run("echo ok")["stdout"] == b"ok\n"


def test_a_background_job_does_not_write_into_later_results(run):
    run("while :; do echo tick; sleep 0.02; done &")
    assert run("sleep 0.2; kill -0 $! && echo ok")["stdout"] == b"ok\n"


def test_commands_take_turns(run, guest, name):
    first = guest.ask("commands.start", command="read A", session=name, keep_stdin=True)
    assert run("A=never", timeout_s=0.1)["reason"] == "timeout"
    last = guest.ask("commands.start", command="echo $A", session=name)
    guest.ask("commands.input", id=first["id"], data=b"typed\n")
    assert guest.ask("commands.wait", id=last["id"])["stdout"] == b"typed\n"


def test_an_interrupt_skips_the_rest_of_the_command(run, guest, name):
    started = guest.ask("commands.start", command="A=1; echo go; sleep 600; A=2", session=name)
    eventually(lambda: guest.ask("commands.get", id=started["id"])["stdout_bytes"])
    guest.ask("commands.signal", id=started["id"], signal="INT")
    assert guest.ask("commands.wait", id=started["id"])["exit_code"] == 130
    assert run("echo $A")["stdout"] == b"1\n"


def test_deleting_a_session_ends_all_that_it_started(guest, name):
    guest.ask("sessions.create", name=name, cwd="/etc", env={"A": "b"})
    assert guest.output("setsid sleep 7002 & echo $A $PWD", session=name) == "b /etc"
    running = guest.ask("commands.start", command="sleep 7002", session=name)
    guest.ask("sessions.delete", name=name)
    assert guest.ask("commands.wait", id=running["id"])["reason"] == "signal"
    eventually(lambda: "7002" not in guest.output("cat /proc/[0-9]*/cmdline; true"))
    with pytest.raises(GuestError, match="no session"):
        guest.ask("sessions.delete", name=name)
