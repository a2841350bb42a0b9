import asyncio
import io
import random

import httpx
import pytest
from e2b import AsyncSandbox, CommandExitException, FileNotFoundException, PtySize, TimeoutException

from tests.support import eventually


def test_a_command_has_its_variables_user_folder_and_exit_code(sandbox):
    result = sandbox.commands.run("echo $GIVEN $MORE $PWD; id -un", envs={"MORE": "é"}, cwd="/tmp", user="root")
    assert result.stdout == "at create é /tmp\nroot\n"
    with pytest.raises(CommandExitException) as raised:
        sandbox.commands.run("echo no >&2; exit 3")
    assert (raised.value.exit_code, raised.value.stderr) == (3, "no\n")


def test_a_timeout_kills_a_command_and_a_disconnect_does_not(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 601", timeout=2)
    eventually(lambda: sandbox.commands.list() == [])
    left = sandbox.commands.run("cat", background=True, stdin=True, envs={"A": "b"}, timeout=0)
    left.disconnect()
    [listed] = sandbox.commands.list()
    assert (listed.pid, listed.args[-1], listed.envs) == (left.pid, "cat", {"A": "b"})
    again = sandbox.commands.connect(left.pid)
    sandbox.commands.send_stdin(left.pid, "typed")
    sandbox.commands.close_stdin(left.pid)
    assert again.wait().stdout == "typed" and not sandbox.commands.kill(left.pid)


def test_a_terminal_is_resized_and_typed_into(sandbox):
    terminal, shown = sandbox.pty.create(PtySize(rows=24, cols=80)), []
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=111))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"30 111" in b"".join(shown)


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_a_file_goes_up_in_each_wrapping(sandbox, options):
    content = random.Random(1).randbytes(2**20) + bytes(2**21) + b"\r\n--"
    assert sandbox.files.write("a b/é.bin", content, **options).path == "/home/user/a b/é.bin"
    assert sandbox.files.read("a b/é.bin", format="bytes") == content


def test_files_are_arranged_and_keep_their_metadata(sandbox):
    files = [{"path": "tree/one", "data": ""}, {"path": "tree/sub/é two", "data": "2"}]
    sandbox.files.write_files(files, metadata={"made_by": "me"})
    sandbox.commands.run("mv tree/one tree/uno")
    listed = [(each.name, each.metadata) for each in sandbox.files.list("tree", depth=2)]
    assert listed == [("sub", None), ("é two", {"made_by": "me"}), ("uno", {"made_by": "me"})]
    assert sandbox.files.write("tree/uno", io.BytesIO(b"1")).metadata is None
    assert sandbox.files.rename("tree/uno", "tree/eins").size == 1 and not sandbox.files.make_dir("tree")
    sandbox.files.remove("tree")
    with pytest.raises(FileNotFoundException):
        sandbox.files.read("tree/eins")


def test_signed_urls_need_nothing_else_and_allow_nothing_else(sandbox):
    upload, download = sandbox.upload_url("signed"), sandbox.download_url("signed", use_signature_expiration=600)
    assert httpx.post(upload, files={"file": b"sent"}).is_success
    cut = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf of'
    assert (
        httpx.post(upload, content=cut, headers={"Content-Type": "multipart/form-data; boundary=b"}).status_code == 400
    )
    assert httpx.post(upload, content=b"\x1f\x8b", headers={"Content-Encoding": "gzip"}).status_code == 400
    got = httpx.get(download)
    assert (got.text, got.headers["Content-Security-Policy"]) == ("sent", "sandbox")
    expired = sandbox.download_url("signed", use_signature_expiration=-1)
    for refused in (httpx.get(upload), httpx.get(download.replace("=signed", "=other")), httpx.get(expired)):
        assert refused.status_code == 401


def test_a_polled_watch_has_a_write_as_soon_as_it_is_done(sandbox):
    sandbox.files.make_dir("polled")
    watch = sandbox.files.watch_dir("polled", include_entry=True)
    sandbox.files.write("polled/new", "text")
    events = watch.get_new_events()
    assert [(event.type.value, event.name) for event in events[::2]] == [("create", "new"), ("write", "new")]
    assert events[-1].entry.size == 4 and watch.get_new_events() == []
    watch.stop()


async def test_the_async_sdk_streams_a_watch(sandbox):
    same, events = await AsyncSandbox.connect(sandbox.sandbox_id), asyncio.Queue()
    await same.files.make_dir("streamed/sub")
    watch = await same.files.watch_dir("streamed", on_event=events.put_nowait, recursive=True)
    await same.commands.run("touch streamed/sub/x")
    assert (await asyncio.wait_for(events.get(), 60)).name == "sub/x"
    await watch.stop()
