import asyncio
import hashlib
import random
import time

import pytest

from machines.errors import GuestError, GuestUnreachable
from tests.support import eventually


def refusal(guest, op, **args):
    with pytest.raises(GuestError) as caught:
        guest.ask(op, **args)
    return caught.value.code


def test_a_command_has_its_user_folder_variables_and_input(guest):
    command = "echo $(id -un) $PWD $FROM_SETUP $A; cat /dev/stdin >/dev/stderr; exit 3"
    result = guest.run(command, cwd="/tmp", env={"A": "b"}, stdin=b"in")
    assert (result["stdout"], result["stderr"]) == (b"user /tmp yes b\n", b"in")
    assert (result["exit_code"], result["reason"], result["truncated"]) == (3, "exited", False)
    assert guest.output(["id", "-u"], user="root") == "0"
    assert guest.output("echo a; echo b >&2; echo c", merge_stderr=True) == "a\nb\nc"


def test_a_command_longer_than_the_kernel_passes_runs(guest):
    assert guest.output(f"wc -c <<'END'\n{'x' * 300_000}\nEND") == "300001"


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"cwd": "/nowhere"}, "bad_cwd"),
        ({"user": "nobody-at-all"}, "unknown_user"),
        ({"command": ["no-such-program"]}, "ENOENT"),
        ({"command": "a\0b"}, "EINVAL"),
        ({"timeout_s": -1}, "EINVAL"),
        ({"pty": {"cols": 0, "rows": 5}}, "EINVAL"),
        ({"max_output_bytes": 2**30}, "EINVAL"),
    ],
)
def test_a_command_that_cannot_start_is_refused_and_leaks_nothing(guest, args, code):
    count = "ls /proc/1/fd | wc -l"
    before = int(guest.output(count, user="root"))
    for _ in range(10):
        assert refusal(guest, "commands.run", **{"command": "true", **args}) == code
    assert int(guest.output(count, user="root")) < before + 10


def test_a_background_child_neither_holds_the_result_nor_dies(guest, name):
    guest.output(f"(while :; do echo tick; echo >>/tmp/{name}; sleep 0.05; done) & echo $! >/tmp/{name}.pid")
    eventually(lambda: int(guest.output(f"cat /tmp/{name} | wc -l")) > 8)
    guest.output(f"kill $(cat /tmp/{name}.pid)")


@pytest.mark.parametrize("pty", [None, {"cols": 80, "rows": 24}])
def test_output_is_passed_as_bytes(guest, pty):
    result = guest.run(r"printf '\342\202'; sleep 0.1; printf '\254\377\000x'", pty=pty)
    assert result["stdout"] == "€".encode() + b"\xff\0x"


def test_a_timeout_kills_every_descendant(guest):
    escapes = "(sleep 7001; :) & setsid sh -c 'sleep 7001' & (env -i setsid sleep 7001 &); sudo sleep 7001 & wait"
    result = guest.run(f"echo begun; {escapes}", timeout_s=2)
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("timeout", 124, b"begun\n")
    eventually(lambda: "7001" not in guest.output("cat /proc/[0-9]*/cmdline; true"))


def test_large_output_keeps_both_ends_and_can_be_paged(guest):
    result = guest.run("seq 1 5000000; echo BROKE >&2; exit 3")
    assert (result["exit_code"], result["stderr"], result["truncated"]) == (3, b"BROKE\n", True)
    assert result["stdout"].startswith(b"1\n2\n") and result["stdout_tail"].endswith(b"\n5000000\n")
    assert result["stdout_dropped_bytes"] == 38_888_896 - 100_000
    digest, offset = hashlib.md5(), 0
    while (page := guest.ask("commands.output", id=result["id"], offset=offset, limit_bytes=2**21))["data"]:
        digest.update(page["data"])
        offset = page["next_offset"]
    assert guest.output("seq 1 5000000 | md5sum").startswith(digest.hexdigest())


def test_the_cap_cuts_between_characters(guest):
    result = guest.run("printf '€%.0s' {1..100}", max_output_bytes=20)
    assert (result["stdout"].decode(), result["stdout_tail"].decode()) == ("€€€", "€€€")
    assert result["stdout_dropped_bytes"] == 282


def test_lost_output_shows_as_a_jump_in_the_offset(guest):
    done = guest.run("seq 1 500000")
    guest.output("rm -r /var/log/roost", user="root")
    assert guest.ask("commands.output", id=done["id"], offset=100_000)["offset"] > 2_000_000
    assert guest.ask("commands.wait", id=done["id"]) == done


def test_running_out_of_memory_is_named(guest):
    result = guest.run("""python3 -c "x = b'a' * 2**29; import time; time.sleep(5)" """)
    assert result["reason"] == "oom" and "256 MiB" in result["message"]
    result = guest.run("kill -9 $$")
    assert (result["reason"], result["signal"], result["exit_code"]) == ("signal", 9, 137)


def test_a_repeated_id_does_not_run_twice(guest, name):
    command = f"echo x >>/tmp/{name}; cat /tmp/{name}"
    guest.ask("commands.start", command=command, id=name)
    assert guest.output(command, id=name) == guest.output(command, id=name) == "x"
    assert refusal(guest, "commands.run", command="true", id=name) == "conflict"


def test_a_background_command_takes_input_and_is_found_by_pid_or_tag(guest, name):
    started = guest.ask("commands.start", command="cat", keep_stdin=True, tag=name)
    assert started in guest.ask("commands.list")["items"]
    guest.ask("commands.input", pid=started["pid"], data=b"one ")
    assert guest.ask("commands.wait", tag=name, wait_s=0.05)["running"]
    guest.ask("commands.input", tag=name, data=b"two", close=True)
    assert guest.ask("commands.wait", id=started["id"])["stdout"] == b"one two"
    assert refusal(guest, "commands.input", tag=name, data=b"late") == "stdin_closed"
    assert refusal(guest, "commands.get", id="other") == "unknown_command"


def test_a_signal_reaches_the_command(guest, name):
    guest.ask("commands.start", command="sleep 600", id=name)
    assert refusal(guest, "commands.signal", id=name, signal="SIGNOPE") == "EINVAL"
    guest.ask("commands.signal", id=name, signal="term")
    result = guest.ask("commands.wait", id=name)
    assert (result["reason"], result["signal"]) == ("signal", 15)


def test_a_command_can_have_a_pty(guest, name):
    guest.ask("commands.start", command="stty size; read; stty size </dev/tty", pty={"cols": 91, "rows": 31}, id=name)
    eventually(lambda: guest.ask("commands.output", id=name)["data"] == b"31 91\r\n")
    guest.ask("commands.resize", id=name, cols=50, rows=20)
    guest.ask("commands.input", id=name, data=b"\r")
    assert guest.ask("commands.wait", id=name)["stdout"].endswith(b"20 50\r\n")


def test_a_command_without_a_pty_has_no_terminal_to_wait_on(guest):
    assert guest.run("read </dev/tty", timeout_s=30)["exit_code"] == 1


async def test_output_resumes_from_its_offset_across_suspends(guest, name):
    counter = f"i=0; until [ -e /tmp/{name} ]; do echo $((++i)); sleep 0.02; done; exit 5"
    guest.ask("commands.start", command=counter, id=name)
    seen = b""
    for _ in range(5):
        with pytest.raises(GuestUnreachable):
            async with guest.open("commands.follow", {"id": name, "stdout_offset": len(seen)}) as stream:
                assert await anext(stream) == {"stream": "stdout", "offset": len(seen)}
                seen += await anext(stream)
                guest.suspend()
                async for item in stream:
                    seen += item
        guest.start()
    guest.output(f"touch /tmp/{name}")
    async with guest.open("commands.follow", {"id": name, "stdout_offset": len(seen)}) as stream:
        seen += b"".join([item async for item in stream if isinstance(item, bytes)])
        result = await stream.result()
    assert (result["exit_code"], result["stdout_bytes"]) == (5, len(seen))
    assert list(map(int, seen.split())) == list(range(1, seen.count(b"\n") + 1))


def test_time_asleep_does_not_count_toward_a_timeout(guest, name):
    guest.ask("commands.start", command="cat", keep_stdin=True, timeout_s=2, id=name)
    guest.suspend()
    time.sleep(2.1)
    guest.start()
    assert guest.ask("commands.get", id=name)["running"]
    assert guest.ask("commands.wait", id=name)["reason"] == "timeout"


async def test_a_pipe_loses_nothing_and_waits_for_its_reader(guest, name):
    data = random.Random(1).randbytes(8 * 2**20)

    async def feed(stream):
        await stream.send(data)
        await stream.end()

    async with guest.open("commands.pipe", {"command": "cat", "tag": name}) as stream:
        feeding = asyncio.create_task(feed(stream))
        await asyncio.sleep(0.5)
        assert guest.ask("commands.get", tag=name)["stdout_bytes"] < 2 * 2**20
        assert b"".join([item async for item in stream if isinstance(item, bytes)]) == data
        await feeding
        assert (await stream.result())["exit_code"] == 0


async def test_a_pipe_is_hung_up_when_its_caller_leaves(guest):
    async with guest.open("commands.pipe", {"command": "sleep 600"}) as stream:
        record = await anext(stream)
    assert (await guest.call("commands.wait", {"id": record["id"]}))["signal"] == 1
