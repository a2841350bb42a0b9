"""The SDK against a real Roost."""

import asyncio
import io
import pickle
import random
import secrets
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx
import pytest

from roost_client import (
    AsyncRoost,
    BuildFailed,
    CommandFailed,
    Conflict,
    Forbidden,
    InvalidRequest,
    NotFound,
    Roost,
    Unauthenticated,
)
from tests.support import eventually

DATA = random.Random(2).randbytes(3 * 2**20)


@pytest.fixture
def folder():
    return f"/tmp/{secrets.token_hex(4)}"


def test_a_block_deletes_its_workspace_only_if_asked_to(stack, sdk, monkeypatch):
    monkeypatch.setenv("ROOST_URL", stack.url)
    monkeypatch.setenv("ROOST_API_KEY", stack.api_key)
    with Roost().workspaces.create(runtime="container", setup={"script": "echo set up"}) as box:
        assert box.exec("echo hi").stdout == "hi\n"
    assert "set up" in box.wait_for_setup().output
    assert box.created_at < datetime.now(UTC)
    assert [move().state for move in (box.suspend, box.resume, box.stop)] == ["suspended", "running", "stopped"]
    with pytest.raises(Conflict) as stopped:
        box.exec("true")
    assert stopped.value.code == "not_running"
    assert box.start().update(labels={"a": "b"}).labels == {"a": "b"}
    box.delete()

    with pytest.raises(ZeroDivisionError), sdk.workspaces.create(runtime="container", delete_on_exit=True) as brief:
        raise ZeroDivisionError
    for gone in (box, brief):
        with pytest.raises(NotFound):
            gone.refresh()


def test_errors_have_a_type_a_code_and_the_id_in_the_servers_log(stack, sdk, box):
    with pytest.raises(InvalidRequest, match="cpu") as invalid:
        sdk.workspaces.create(cpu=-1)
    error = pickle.loads(pickle.dumps(invalid.value))
    assert (error.status, error.code) == (422, "invalid_request") and error.request_id in str(error)
    eventually(lambda: error.request_id in (stack.layout.logs / "web.log").read_text())
    with pytest.raises(Unauthenticated):
        Roost(stack.url, "wrong").workspaces.get("any")
    with pytest.raises(Forbidden):
        box.files.write("/etc/owned-by-root", "")
    with pytest.raises(InvalidRequest, match="timeot_s"):
        box.exec("true", timeot_s=1)
    with pytest.raises(CommandFailed, match=r"exited with 3\. why"):
        box.exec("echo why >&2; exit 3").check()


def test_commands(box):
    assert box.exec(["printf", "%s", "$A b"]).check().stdout == "$A b"
    assert box.exec("sleep 60", timeout_s=0.1).reason == "timeout"
    assert box.exec("od -An -tx1", stdin=b"\0\xff").stdout == " 00 ff\n"
    key = secrets.token_hex()
    assert len({box.exec("date +%N", idempotency_key=key).stdout for _ in range(2)}) == 1

    cat = box.commands.start("cat", keep_stdin=True)
    assert cat.wait(0.1).running and cat.id in [each.id for each in box.commands.list()]
    cat.write(DATA, close=True)
    assert cat.wait().truncated and box.commands.get(cat.id).output() == DATA

    text = "a\u2028b\x85c\n"
    assert "".join(piece.data for piece in box.commands.start(["printf", text]).stream(stdout_offset=1)) == text[1:]
    signalled, killed = (box.commands.start(["sleep", "600"]) for _ in range(2))
    signalled.send_signal("HUP")
    killed.kill()
    assert (signalled.wait().signal, killed.signal) == (1, 9)


def test_sessions(box):
    shell = box.sessions.create("sdk", cwd="/tmp")
    shell.exec("X=5; cd /etc")
    assert box.sessions.ref("sdk").exec("echo $X $PWD").stdout == "5 /etc\n"
    shell.delete()
    assert "sdk" not in [each.name for each in box.sessions.list()]


def test_terminals(box):
    with box.terminals.attach("sdk", cols=90, rows=30) as terminal:
        terminal.write("X=4; stty size; seq 200000; echo do''ne\n")
        assert b"30 90" in terminal.read_until("\n199999")
        assert terminal.read_until("done").split() == [b"200000", b"done"]
        with pytest.raises(TimeoutError):
            terminal.read_until("never", timeout_s=0.2)
    assert "sdk" in [each.name for each in box.terminals.list()]
    share = box.terminals.share("sdk")
    assert share.url and [each.id for each in box.terminals.shares()] == [share.id]
    box.terminals.unshare(share)
    with box.terminals.attach("sdk") as terminal:
        terminal.read_until("done")
        terminal.write("exit $X\n")
        terminal.read_until("never")
        assert (terminal.exit_code, terminal.read()) == (4, b"")
    with pytest.raises(NotFound):
        box.terminals.attach("sdk", create=False)


def test_files(box, folder):
    files, path = box.files, f"{folder}/a b/ż.txt"
    assert files.write(path, "one\r\ntwo\r\n", mode="600").permissions.endswith("rw-------")
    assert files.replace(path, "two", "2")[0].replacements == 1
    assert files.read_text(path) == "one\r\n2\r\n" and files.read_bytes(path, offset=1, length=2) == b"ne"
    assert [(match.path, match.line) for match in files.grep("2", folder).items] == [(path, 2)]
    assert [entry.name for entry in files.find("*.txt", folder).items] == ["ż.txt"]
    moment = datetime(2020, 1, 2, tzinfo=UTC)
    assert files.update(path, modified_at=moment).modified_at == moment
    changes = files.watch(folder)
    assert next(changes).type == "started"
    files.mkdir(f"{folder}/new")
    assert next(changes).name == "new"
    changes.close()
    files.link(f"{folder}/link", files.move(path, f"{folder}/new/moved").path)
    assert files.stat(f"{folder}/link").type == "symlink"
    files.delete(folder, recursive=True)
    with pytest.raises(NotFound):
        files.stat(folder)


def test_a_list_goes_past_its_first_page(box, folder):
    box.exec(f"mkdir {folder} && cd {folder} && seq 2100 | xargs touch").check()
    assert sorted(int(entry.name) for entry in box.files.list(folder)) == list(range(1, 2101))


def test_transfers_report_progress(box, folder, tmp_path):
    (tmp_path / "tree/skipped").mkdir(parents=True)
    (tmp_path / "tree/data").write_bytes(DATA)
    box.files.upload(tmp_path / "tree", folder, exclude=["skip*"])
    assert [entry.name for entry in box.files.list(folder)] == ["data"]
    up, down, copy = [], [], io.BytesIO()
    box.files.upload(tmp_path / "tree/data", f"{folder}/again", on_progress=lambda *both: up.append(both))
    box.files.download(f"{folder}/again", copy, on_progress=lambda *both: down.append(both))
    assert copy.getvalue() == DATA
    assert all(len(reports) > 1 and reports[-1] == (len(DATA), len(DATA)) for reports in (up, down))


def test_git(box, folder):
    box.git(f"{folder}/origin").init(bare=True)
    ours, theirs = box.git(f"{folder}/ours"), box.git(f"{folder}/theirs")
    ours.clone(f"{folder}/origin")
    box.files.write(f"{ours.folder}/file", "one\n")
    assert b"+one" in ours.diff() and ours.add("file").files[0].staged == "added"
    first = ours.commit("First")
    ours.push()
    theirs.clone(f"{folder}/origin")
    ours.commit("Second", allow_empty=True)
    ours.push()
    theirs.pull()
    assert [commit.commit for commit in theirs.log()][1:] == [first.commit]
    assert ours.create_branch("topic").branch == "topic"
    ours.checkout("main")
    ours.delete_branch("topic")
    assert [branch.name for branch in ours.branches() if not branch.remote] == ["main"]


def test_code(sdk, make_workspace):
    code = sdk.workspaces.ref(make_workspace(image="code")["id"]).code
    assert code.run("x = 2 ** 10; x").text == "1024"
    assert code.run("1 / 0").error.name == "ZeroDivisionError"
    other = code.create_context(name="other")
    assert code.run("x", context=other.name).error.name == "NameError"
    code.delete_context("other")
    assert [context.name for context in code.contexts()] == ["python"]


def test_volumes_snapshots_and_forks(sdk):
    volume = sdk.volumes.create(size_gib=1)
    with sdk.workspaces.create(runtime="container", volumes=[{"volume": volume.id}], delete_on_exit=True) as box:
        assert volume.refresh().attachments[0].workspace == box.id
        box.exec("echo before | tee file /data/file").check()
        saved = box.snapshot()
        assert [each.id for each in box.snapshots()] == [saved.id]
        box.exec("echo after | tee file /data/file").check()
        [child] = box.fork(labels={"kind": "child"})
        assert (child.parent_id, child.files.read_text("file")) == (box.id, "after\n")
        child.delete()
        assert box.restore(saved).exec("cat file /data/file").stdout == "before\nbefore\n"
        assert box.detach(volume, restart=True).volumes == []
        saved.delete()
    assert volume.update(size_gib=2).size_gib == 2
    volume.delete()


def test_previews(box):
    server = box.commands.start("python3 -m http.server 8321 --directory /etc")
    eventually(lambda: 8321 in [each.port for each in box.previews.ports()])
    preview = box.previews.create(8321, expires_in_s=600)
    address = urlsplit(preview.url)
    headers = {"Host": address.netloc, "Roost-Preview-Token": preview.token}
    assert "root:" in httpx.get(f"http://127.0.0.1:{address.port}/passwd", headers=headers).text
    box.previews.delete(preview)
    assert list(box.previews.list()) == []
    server.kill()


def test_images(sdk, roost, tmp_path):
    (context := tmp_path / "context").mkdir()
    (context / "Dockerfile").write_bytes(b"\xef\xbb\xbfFROM base\r\nCOPY . /app\r\nRUN echo has $(ls /app)\r\n")
    (context / "note").write_text("kept")
    (context / "secret").write_text("left out")
    name = f"sdk/{secrets.token_hex(4)}:1"
    done = roost.run("image", "build", name, context, "--exclude", "secret", "--runtime", "container")
    assert b"has Dockerfile note\n" in done.stderr and name.encode() in done.stdout, done.stderr
    assert name in [image.name for image in sdk.images.list()]

    log = []
    with pytest.raises(BuildFailed) as failed:
        steps = [{"run": "cat /app/note; exit 1"}]
        sdk.images.build("broken", base=name, steps=steps, runtime="container", on_log=log.append)
    assert "kept" in "".join(log) and sdk.images.get_build(failed.value.details["build"]).state == "failed"
    assert "archive" in roost.failure("image", "load", "broken", "-", stdin=b"not an image")
    roost("image", "rm", "-y", name)
    assert name not in roost("image", "ls")


async def test_the_async_client(stack, folder, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/data").write_bytes(DATA)
    async with (
        AsyncRoost(stack.url, stack.api_key) as roost,
        await roost.workspaces.create(runtime="container", delete_on_exit=True) as box,
    ):
        # Neither ends unless both run at once.
        await box.exec("mkfifo /tmp/pipe")
        read, _ = await asyncio.gather(box.exec("cat /tmp/pipe", timeout_s=60), box.exec("echo both >/tmp/pipe"))
        assert read.stdout == "both\n"
        await box.files.upload(tmp_path / "tree", folder)
        await box.files.download(folder, tmp_path / "back")
        assert (tmp_path / "back/data").read_bytes() == DATA
        assert box.id in [each.id async for each in roost.workspaces.list()]

        await box.exec(f"truncate -s 500M {folder}/data")
        loop = asyncio.get_running_loop()
        download = asyncio.create_task(
            box.files.download(
                f"{folder}/data",
                tmp_path / "back/data",
                on_progress=lambda *_: loop.call_soon_threadsafe(download.cancel),
            )
        )
        with pytest.raises(asyncio.CancelledError):
            await download
        await asyncio.to_thread(eventually, lambda: len(list((tmp_path / "back").iterdir())) == 1)
        assert (tmp_path / "back/data").read_bytes() == DATA
