import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually
from tests.support.api import Workspace, ok, refusal

SPLIT_EURO = r"printf '\342\202'; sleep 0.3; printf '\254'"


def printed(events):
    return "".join(event["data"] for event in events if event["type"] == "stdout")


def test_a_command_has_its_folder_variables_user_and_input(any_box):
    result = any_box.run("pwd; id -un; echo $A; cat; echo no >&2; exit 3", env={"A": "é"}, user="root", stdin="in")
    assert result["stdout"] == f"{any_box.folder}\nroot\né\nin"
    assert (result["stderr"], result["exit_code"], result["reason"], result["truncated"]) == (
        "no\n",
        3,
        "exited",
        False,
    )
    assert any_box.sh(["printf", "%s", "$HOME; x"]) == "$HOME; x"


def test_a_command_that_cannot_start_never_looks_like_one_that_failed(box):
    assert refusal(box.post("/exec", command="true", cwd="/nowhere")) == (422, "bad_cwd")
    assert refusal(box.post("/exec", command="true", user="nobody-here")) == (422, "unknown_user")
    assert refusal(box.post("/exec", command="a\0b")) == (422, "invalid_request")
    assert refusal(box.post("/exec", command="true", timeout=5)) == (422, "invalid_request")
    assert refusal(box.get("/commands/none")) == (404, "unknown_command")


def test_a_background_child_neither_holds_the_answer_nor_dies(any_box):
    any_box.sh("(while echo tick; do echo >>ticks; sleep 0.1; done) & echo $! >pid", timeout_s=60)
    any_box.sh("rm -f ticks; until [ $(cat ticks | wc -l) -gt 3 ]; do sleep 0.1; done; kill $(cat pid)", timeout_s=60)


def test_a_character_cut_in_two_arrives_whole(any_box):
    assert any_box.sh(SPLIT_EURO) == "€"
    for pty in (None, {}):
        with any_box.events("POST", "/exec/stream", json={"command": SPLIT_EURO, "pty": pty}) as events:
            assert printed(events) == "€"
    result = any_box.run(r"printf '\377\000x'; cat", encoding="base64", stdin="/g==")
    assert base64.b64decode(result["stdout"]) == b"\xff\0x\xfe"
    assert ok(any_box.get(f"/commands/{result['id']}/output")) == b"\xff\0x\xfe"


def test_a_timeout_kills_every_descendant(any_box):
    result = any_box.run("echo begun; (sleep 771; touch a) & setsid sh -c 'sleep 771; touch b' & wait", timeout_s=2)
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("timeout", 124, "begun\n")
    eventually(lambda: any_box.run("pgrep -f 'sleep 77[1]'")["exit_code"] == 1)
    assert any_box.sh("ls") == ""


def test_large_output_keeps_both_ends_and_can_be_paged(any_box):
    result = any_box.run("seq 1 5000000; echo BROKE >&2; exit 3")
    assert (result["exit_code"], result["stderr"], result["truncated"]) == (3, "BROKE\n", True)
    assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n5000000\n")
    assert result["stdout_dropped_bytes"] == result["stdout_bytes"] - 100_000
    page = any_box.get(f"/commands/{result['id']}/output", offset=6888896, limit_bytes=16)
    assert (page.content, page.headers["Roost-Next-Offset"]) == (b"1000001\n1000002\n", "6888912")


def test_running_out_of_memory_is_named_and_survived(api, make_workspace, runtime):
    box = Workspace(api, make_workspace(runtime=runtime, memory_mib=512))
    result = box.run("""python3 -c "x=b'a'*(2**30)" """)
    if result["reason"] == "oom":
        assert "512 MiB" in result["message"]
    else:  # a microVM's kernel refuses at once what it could never give
        assert runtime == "microvm" and "MemoryError" in result["stderr"]
    box.start("while :; do :; done")
    assert box.sh("echo alive") == "alive\n"


def test_a_retry_does_not_run_twice(box):
    def attempt(_):
        return ok(box.post("/exec", key=box.folder, command="sleep 0.3; echo x >>log; cat log", cwd=box.folder))

    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(attempt, range(4)), attempt(None)]
    assert {(result["id"], result["stdout"]) for result in results} == {(results[0]["id"], "x\n")}
    assert refusal(box.post("/exec", key=box.folder, command="other")) == (409, "idempotency_conflict")


def test_a_background_command_takes_input_and_signals(any_box):
    box = any_box
    command = box.start("trap 'echo bye; exit 9' TERM; read x; echo got $x; sleep 600 & wait", keep_stdin=True)
    assert ok(box.get(f"{command}/wait", wait_s=0))["running"]
    ok(box.post(f"{command}/stdin", stdin="it\n"))
    eventually(lambda: ok(box.get(f"{command}/output")) == b"got it\n")
    assert command in [f"/commands/{each['id']}" for each in ok(box.get("/commands"))["items"] if each["running"]]
    ok(box.post(f"{command}/signal", signal="TERM"))
    result = ok(box.get(f"{command}/wait"))
    assert (result["exit_code"], result["stdout"]) == (9, "got it\nbye\n")
    assert ok(box.delete(box.start("sleep 600")))["reason"] == "signal"


def test_a_command_outlives_its_connection(box):
    body = {"command": "until [ -e go ]; do sleep 0.05; done; echo done", "cwd": box.folder}
    with box.events("POST", "/exec/stream", json=body) as events:
        started = next(events)
    box.write("go", b"")
    assert ok(box.get(f"/commands/{started['id']}/wait"))["stdout"] == "done\n"


@pytest.mark.parametrize("rounds", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_output_resumes_from_its_offset_after_each_suspend(any_box, rounds):
    command = any_box.start("i=0; until [ -e stop ]; do echo $((++i)); sleep 0.05; done; exit 5")
    text, offset = "", 0
    for _ in range(rounds):
        with any_box.events("GET", f"{command}/stream", params={"stdout_offset": offset}) as events:
            event = next(event for event in events if event["type"] == "stdout")
        text, offset = text + event["data"], event["next_offset"]
        any_box.nap()
    with any_box.events("GET", f"{command}/stream", params={"stdout_offset": offset}) as events:
        next(events)
        any_box.nap()  # with the stream open
        any_box.write("stop", b"")
        *rest, end = events
    numbers = (text + printed(rest)).split()
    assert numbers == [str(number + 1) for number in range(len(numbers))] and len(numbers) >= rounds
    assert end["exit_code"] == ok(any_box.get(command))["exit_code"] == 5


def test_a_workspace_that_stops_under_a_command_is_an_error_and_not_a_result(api, make_workspace):
    box = Workspace(api, make_workspace())
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(box.post, "/exec", command="sleep 600")
        eventually(lambda: ok(box.get("/activity"))["items"])
        ok(box.post("/stop"))
        response = waiting.result()
    assert response.status_code != 200 or response.json()["reason"] == "signal"
    assert refusal(box.post("/exec", command="true")) == (409, "not_running")


def test_the_history_says_who_ran_what(box):
    result = box.run("exit 4")
    latest = ok(box.get("/activity", limit=1))["items"][0]
    assert (latest["command_id"], latest["command"], latest["exit_code"]) == (result["id"], "exit 4", 4)
    assert latest["actor"] and latest["key_name"]


def test_a_session_keeps_its_state_and_survives_bad_input(any_box):
    name = any_box.folder[-8:]

    def run(command):
        return ok(any_box.post(f"/sessions/{name}/exec", command=command, timeout_s=60))

    run(f"cd {any_box.folder}; X=5; f() {{ echo $X; }}")
    run("cat >note <<EOF\nkept\nEOF")
    assert "EOF" in run('echo "unclosed')["stderr"]
    any_box.nap()
    assert run("f; cat note")["stdout"] == "5\nkept\n"
    results = [run(command) for command in ("set -euo pipefail", "false", "echo ok", "exit 7", "echo ok")]
    assert [result["exit_code"] for result in results] == [0, 1, 0, 7, 0]
    assert results[3]["shell_restarted"] and results[4]["stdout"] == "ok\n"
    assert name in [session["name"] for session in ok(any_box.get("/sessions"))["items"]]
    ok(any_box.delete(f"/sessions/{name}"))
    assert refusal(any_box.delete(f"/sessions/{name}")) == (404, "unknown_session")
