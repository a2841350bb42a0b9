import io
import secrets
import time
from email.utils import formatdate

import pytest

from roost_client import AsyncRoost, BadReply, ConnectionFailed, NotFound, RateLimited, Roost, Unavailable
from tests.client.proxy import cut_after, drop_reply, flaky_proxy, let_through, refuse
from tests.support.stack import free_port

COUNTING = "for n in $(seq 40); do echo €$n; echo e$n >&2; sleep 0.01; done; exit 3"


@pytest.fixture
def proxy(stack):
    with flaky_proxy(stack.url) as proxy:
        yield proxy


@pytest.fixture
def flaky(stack, proxy):
    with Roost(proxy.url, stack.api_key) as sdk:
        yield sdk


@pytest.fixture
def far(flaky, workspace):
    """The shared workspace, through the proxy."""
    return flaky.workspaces.ref(workspace["id"])


@pytest.fixture
def file():
    return f"/tmp/{secrets.token_hex(4)}"


def test_creates_forks_and_deletes_happen_once_though_replies_are_lost(sdk, flaky, proxy):
    labels = {"run": secrets.token_hex(4)}
    proxy.faults += [drop_reply, refuse(502), refuse(503), let_through, drop_reply, let_through, drop_reply]
    made = flaky.workspaces.create(runtime="container", labels=labels)
    [child] = made.fork()
    assert {each.id for each in sdk.workspaces.list(labels=labels)} == {made.id, child.id}
    child.delete()
    assert not proxy.faults
    assert sdk.workspaces.delete_all(labels) == [made.id]
    with pytest.raises(NotFound):
        child.delete()


def test_a_command_runs_once_though_replies_are_lost(box, far, proxy, file):
    proxy.faults += [drop_reply, cut_after(20), let_through, drop_reply, let_through, drop_reply]
    assert far.exec(f"echo exec >>{file}; echo done").stdout == "done\n"
    far.sessions.ref("retried").exec(f"echo session >>{file}")
    far.commands.start(f"echo started >>{file}").wait()
    assert not proxy.faults and box.files.read_text(file) == "exec\nsession\nstarted\n"


def test_volumes_snapshots_previews_and_images_are_made_once_though_replies_are_lost(sdk, box, flaky, far, proxy):
    def twice(make):
        proxy.faults.append(drop_reply)
        made = make()
        assert not proxy.faults
        return made

    name, labels = f"image-{secrets.token_hex(4)}", {"run": secrets.token_hex(4)}
    volume = twice(lambda: flaky.volumes.create(size_gib=1, labels=labels))
    snapshots = [twice(lambda each=each: each.snapshot(labels=labels)) for each in (far, volume)]
    preview = twice(lambda: far.previews.create(4321))
    twice(lambda: flaky.images.build(name, dockerfile="FROM base\nENV A=b", runtime="container", labels=labels))
    assert [each.id for each in sdk.volumes.list(labels=labels)] == [volume.id]
    assert {each.id for each in sdk.snapshots.list(labels=labels)} == {each.id for each in snapshots}
    assert [each.url for each in box.previews.list() if each.port == 4321] == [preview.url]
    assert len(list(sdk.images.builds(labels=labels))) == 1
    for each in (*snapshots, volume):
        each.delete()
    box.previews.delete(preview)
    sdk.images.delete(name)


def test_what_is_not_safe_to_repeat_is_sent_once(box, far, proxy, file):
    proxy.faults += [drop_reply, drop_reply, refuse(503, retry_after=1)]
    with pytest.raises(ConnectionFailed) as lost:
        far.files.write(file, "once", append=True)
    assert lost.value.request_id == proxy.seen[0].headers["X-Request-Id"]
    with pytest.raises(ConnectionFailed):
        far.files.move(file, f"{file}.moved")
    with pytest.raises(Unavailable):
        far.files.move(f"{file}.moved", file)
    assert len(proxy.seen) == 3 and box.files.read_text(f"{file}.moved") == "once"


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_for_and_a_429_lets_anything_be_repeated(box, far, proxy, file, as_date):
    proxy.faults.append(refuse(429, formatdate(time.time() + 3, usegmt=True) if as_date else 1))
    far.files.write(file, "once", append=True)
    first, second = proxy.seen
    assert second.at - first.at >= 1 and box.files.read_text(file) == "once"


def test_retries_end(stack, flaky, far, proxy):
    proxy.faults.append(refuse(429, 3600, code="rate_limited", message="Slow down."))
    with pytest.raises(RateLimited) as limited:
        far.refresh()
    assert limited.value.retry_after_s == 3600
    proxy.faults.append(refuse(503, code="lost", message="It booted again."))
    with pytest.raises(Unavailable, match="booted again"):
        far.exec("true")
    assert len(proxy.seen) == 2
    proxy.faults += [refuse(502)] * 4
    with pytest.raises(BadReply):
        Roost(proxy.url, stack.api_key, retries=2).request("GET", "/me")
    assert len(proxy.faults) == 1


def test_a_request_that_never_left_is_tried_again(caplog):
    caplog.set_level("INFO", "roost_client")
    with pytest.raises(ConnectionFailed) as failed:
        Roost(f"http://127.0.0.1:{free_port()}", "key", retries=1).volumes.create()
    assert not failed.value.sent and caplog.text.count("POST /volumes is tried again") == 1


def test_a_stream_resumes_where_it_broke(far, proxy):
    command = far.commands.start(COUNTING)
    proxy.faults += [cut_after(700)] * 8 + [refuse(503)]
    pieces = list(command.stream())
    for name, prefix in (("stdout", "€"), ("stderr", "e")):
        expected = "".join(f"{prefix}{number}\n" for number in range(1, 41))
        assert "".join(piece.data for piece in pieces if piece.type == name) == expected
    assert command.exit_code == 3
    assert any("stream?" in seen.path and "stdout_offset=0" not in seen.path for seen in proxy.seen)


def test_a_stream_that_never_gets_further_gives_up(stack, proxy, workspace):
    command = Roost(proxy.url, stack.api_key, retries=1).workspaces.ref(workspace["id"]).commands.start("echo hi")
    proxy.faults += [cut_after(5)] * 3
    with pytest.raises(ConnectionFailed):
        list(command.stream())
    assert len(proxy.faults) == 1


def test_a_cell_is_neither_run_nor_shown_twice(flaky, proxy, make_workspace):
    code = flaky.workspaces.ref(make_workspace(image="code")["id"]).code
    code.run("import time; runs = 0")
    proxy.faults += [cut_after(100), cut_after(200)]
    cell = "runs += 1\nfor n in range(10): print(n, flush=True); time.sleep(0.02)"
    events = list(code.stream(cell))
    assert "".join(event.text for event in events if event.type == "stdout").split() == list("0123456789")
    assert [event.type for event in events].count("started") == 1 and not proxy.faults
    assert code.run("runs").text == "1"


def test_transfers_repeat_only_from_a_source_that_can_be_read_again(box, far, proxy, file, tmp_path):
    (local := tmp_path / "file").write_bytes(b"x" * 100_000)
    proxy.faults += [refuse(503), let_through, refuse(429)]
    far.files.upload(local, file)
    with pytest.raises(RateLimited):
        far.files.upload(io.BytesIO(b"read once"), file)
    assert box.files.stat(file).size_bytes == 100_000

    local.write_text("old")
    proxy.faults += [let_through, cut_after(50_000)]
    with pytest.raises(ConnectionFailed):
        far.files.download(file, local)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


async def test_the_async_client_retries_and_resumes(stack, proxy, workspace, file):
    async with AsyncRoost(proxy.url, stack.api_key) as roost:
        far = roost.workspaces.ref(workspace["id"])
        proxy.faults += [drop_reply, let_through, cut_after(700), cut_after(700)]
        command = await far.commands.start(f"echo once >>{file}; {COUNTING}")
        text = "".join([piece.data async for piece in command.stream() if piece.type == "stdout"])
        assert text.split() == [f"€{number}" for number in range(1, 41)] and not proxy.faults
        assert await far.files.read_text(file) == "once\n"
