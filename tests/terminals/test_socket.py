"""The terminal's protocol, and its bounds."""

import hashlib

import pytest

from terminals.consumers import MAX_SOCKETS_PER_WORKSPACE
from terminals.flow import OUTPUT_WINDOW_BYTES
from tests.support import eventually, run


def test_it_has_the_size_asked_for_and_follows_a_resize(shell):
    shell.type("stty size\n")
    shell.shows("30 100")
    shell.tell(type="resize", cols=61, rows=17)
    shell.type("stty size\n")
    shell.shows("17 61")


def test_the_exit_code_is_told_and_the_socket_closes(shell):
    shell.type("exit 7\n")
    assert shell.notice("exit")["code"] == 7
    assert shell.ending()[0] == 1000


def test_a_character_cut_between_chunks_arrives_whole(shell):
    shell.run(r"printf '\342\202'; sleep 0.3; printf '\254\377'")
    assert shell.output.count("€".encode() + b"\xff") == 1


def test_a_new_viewer_gets_the_screen_without_the_old_questions(shell, attach):
    shell.run(r"X=5; printf 'be\033[6n\033[cfore\n'")
    assert b"\x1b[6n" in shell.output
    second = attach()
    second.shows("before")
    second.type("echo x$X\n")
    for viewer in (shell, second):
        viewer.shows("x5")


def test_a_viewer_who_comes_back_gets_exactly_what_was_missed(shell, attach):
    attached, seen_bytes = shell.notice("attached"), len(shell.output)
    shell.run("seq 2000")
    back = attach(shell=attached["shell"], offset=attached["offset"] + seen_bytes)
    assert back.notice("attached")["resumed"]
    back.shows("fin2")
    back.shows("$ ")
    assert back.output == shell.output[seen_bytes:]


def test_ctrl_c_ends_a_flood_while_another_viewer_has_stalled(shell, attach):
    stalled = attach()
    stalled.notice("attached")
    stalled.acknowledges = False
    shell.type("yes\n")
    while len(shell.output) < 5 * 2**20:
        shell.read()
    shell.type("\x03")
    before = len(shell.output)
    shell.shows("$ ")
    assert len(shell.output) - before < 4 * OUTPUT_WINDOW_BYTES  # all that stands between Ctrl-C and the prompt

    with pytest.raises(TimeoutError):
        while True:
            stalled.read(0.5)
    assert OUTPUT_WINDOW_BYTES <= len(stalled.output) < 2 * OUTPUT_WINDOW_BYTES
    shell.run("true")
    stalled.acknowledges = True
    stalled.tell(type="ack", bytes=len(stalled.output))
    stalled.shows("fin2")


def test_a_client_can_do_without_acknowledgements(attach):
    simple = attach(ack="false")
    simple.acknowledges = False
    simple.run("seq 150000")
    assert len(simple.output) > 3 * OUTPUT_WINDOW_BYTES


def test_a_long_paste_arrives_whole(api, workspace, shell):
    text = "".join(f"größe {number} 世界\n" for number in range(55_000))
    assert len(text.encode()) > 2**20
    shell.type("echo go$((1+1)); cat >/tmp/p; echo got$((1+1))\n")
    shell.shows("go2")
    shell.type(text)
    shell.type("\x04")
    shell.shows("got2")
    assert run(api, workspace, "sha256sum /tmp/p")["stdout"].startswith(hashlib.sha256(text.encode()).hexdigest())


@pytest.mark.parametrize(
    ("query", "field"), [({"cols": 0}, "cols"), ({"rows": "many"}, "rows"), ({"name": "a%20b"}, "name")]
)
def test_bad_options_are_named(attach, query, field):
    code, reason = attach(**query).ending()
    assert (code, reason.partition(":")[0]) == (4422, field)


def test_a_bad_message_is_pointed_out_and_ends_nothing(shell):
    for message in ("ls\n", "[]", '{"type": "resize", "cols": 99999, "rows": 1}', '{"type": "ack", "bytes": -1}'):
        shell.socket.send(message)
        assert "binary frames" in shell.notice("ignored")["message"]
    shell.tell(type="ping")
    shell.notice("pong")
    shell.run("true")


def test_terminals_are_listed_and_closed_over_rest(api, workspace, shell, attach, name):
    path = f"/workspaces/{workspace['id']}/terminals"
    assert {item["name"]: item["cols"] for item in api.get(path).json()["items"]}[name] == 100
    assert api.delete(f"{path}/{name}").status_code == 204
    shell.notice("exit")
    assert api.delete(f"{path}/{name}").status_code == 404
    assert attach(create="false").ending()[0] == 4404


def test_sockets_are_limited_even_while_they_only_wait(api, make_workspace, attach):
    stopped = make_workspace()
    api.post(f"/workspaces/{stopped['id']}/stop")
    waiting = [attach(stopped, wait="true") for _ in range(MAX_SOCKETS_PER_WORKSPACE)]
    assert all(terminal.notice("waiting") for terminal in waiting)
    assert attach(stopped, wait="true").ending()[0] == 4429
    waiting[0].socket.close()

    def is_admitted():
        another = attach(stopped, wait="true")
        another.read()
        return another.notices[0]["type"] == "waiting"

    eventually(is_admitted)
