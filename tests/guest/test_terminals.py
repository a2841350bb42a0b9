import asyncio
import contextlib
import hashlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guest.terminals.history import History
from machines.errors import GuestError
from tests.support import eventually

ALTERNATE = b"\x1b[?1049h"


class Viewer:
    """Keeps its place as the browser does."""

    def __init__(self, stream):
        self.stream = stream
        self.notes = []
        self.seen = bytearray()
        self.place = {}

    async def read(self):
        item = await asyncio.wait_for(anext(self.stream), 60)
        if isinstance(item, bytes):
            self.seen += item
            self.place["offset"] += len(item)
        else:
            self.notes.append(item)
            if item["type"] == "attached":
                self.place = {"shell": item["shell"], "offset": item["offset"]}

    async def expect(self, text):
        searched = 0
        while self.seen.find(text, searched) < 0:
            searched = max(len(self.seen) - len(text), 0)
            await self.read()

    async def run(self, command):
        self.seen.clear()
        await self.stream.send(f"{command}; echo DO''NE\r".encode())
        await self.expect(b"DONE\r\n")
        return bytes(self.seen)


@pytest.fixture
def view(guest, name):
    @contextlib.asynccontextmanager
    async def view(**args):
        async with guest.open("terminals.attach", {"name": name, **args}, window_bytes=2**17) as stream:
            viewer = Viewer(stream)
            await viewer.read()
            while len(viewer.seen) < viewer.notes[0]["replay_bytes"]:
                await viewer.read()
            yield viewer

    yield view
    with contextlib.suppress(GuestError):
        guest.ask("terminals.close", name=name)


async def test_a_terminal_outlives_its_viewer_and_a_suspend(guest, view, name):
    async with view(cols=90, rows=30) as first:
        assert b"30 90\r\nyes user" in await first.run("X=5; stty size; echo $FROM_SETUP $USER")
    guest.suspend()
    guest.start()
    async with view() as second:
        assert b"yes user" in second.seen and not second.notes[0]["resumed"]
        assert b"=5=" in await second.run("echo =$X=")
        await second.stream.send(b"exit 4\r")
        assert await second.stream.result() == {"exit_code": 4}
    assert name not in [item["name"] for item in guest.ask("terminals.list")["items"]]
    with pytest.raises(GuestError, match="no terminal"):
        guest.ask("terminals.attach", name=name, create=False)


async def test_a_viewer_resumes_where_it_was(view):
    async with view() as first:
        await first.run("echo be''fore")
    async with view() as other:
        await other.run("echo mis''sed")
    async with view(**first.place) as again:
        assert again.notes[0]["resumed"] and b"missed" in again.seen and b"before" not in again.seen
    async with view(shell=again.place["shell"], offset=0) as cut_short_in_its_replay:
        assert not cut_short_in_its_replay.notes[0]["resumed"]


async def test_a_read_only_viewer_sees_all_and_changes_nothing(view):
    async with view(cols=80, rows=24) as owner, view(read_only=True, cols=10, rows=10) as watcher:
        await watcher.stream.send(b"exit\r")
        await watcher.stream.note({"cols": 10, "rows": 10})
        assert b"24 80" in await owner.run("stty size")
        await owner.stream.note({"cols": 100, "rows": 40})
        await owner.run("stty size")
        await watcher.expect(b"40 100")
        assert watcher.notes[1:] == [{"type": "size", "cols": 100, "rows": 40}]


async def test_a_stalled_viewer_blocks_nobody_and_catches_up(view):
    async with view() as stalled, view() as active:
        await active.stream.send(b"yes 0123456789012345678901234567890123456789\r")
        while len(active.seen) < 4 * 2**20:
            await active.read()
        await active.stream.send(b"\x03")
        active.seen.clear()
        await active.expect(b"$ ")
        assert len(active.seen) < 2**20
        await active.run("echo af''ter")
        await stalled.expect(b"after")
        assert [note["resumed"] for note in stalled.notes] == [False, False]


async def test_a_program_goes_on_when_its_only_viewer_stalls(guest, view, name):
    async with view() as stalled:
        await stalled.stream.send(f"seq 300000; touch /tmp/{name}\r".encode())
        assert eventually(lambda: guest.run(f"test -e /tmp/{name}")["exit_code"] == 0)


async def test_a_viewer_who_keeps_reading_misses_nothing(view):
    async with view() as viewer:
        numbers = re.findall(rb"(\d+)\r\n", await viewer.run("seq 400000"))
    assert list(map(int, numbers)) == list(range(1, 400_001))


async def test_a_long_paste_arrives_whole(view, name):
    paste = "".join(f"{number} żółć €\n" for number in range(56_000)).encode()
    assert len(paste) > 2**20
    async with view() as viewer:
        await viewer.stream.send(f"echo REA''DY; cat >/tmp/{name}; md5sum /tmp/{name}\r".encode())
        await viewer.expect(b"READY")
        digest = hashlib.md5(paste).hexdigest().encode()
        await asyncio.gather(viewer.stream.send(paste + b"\x04"), viewer.expect(digest))


async def test_a_full_screen_program_is_redrawn_over_its_scrollback(view, name):
    async with view(cols=200, rows=60) as first:
        await first.run(f"seq -f %0150g 9000 >/tmp/{name}; echo ear''lier")
        await first.stream.send(f"vi /tmp/{name}\r".encode())
        await first.expect(b"0059")
        for line in range(100, 4100, 100):
            await first.stream.send(b"%dGzt\x0c" % line)  # Ctrl-L, or it draws only the digits that differ
            await first.expect(b"0%d" % (line + 50))
    async with view(cols=200, rows=60) as second:
        assert second.seen.index(b"earlier") < second.seen.index(ALTERNATE)
        del second.seen[: second.notes[0]["replay_bytes"]]
        await second.expect(b"04050")
        await second.stream.send(b":q\r")
        await second.expect(b"\x1b[?1049l")
    async with view() as third:
        assert b"earlier" in third.seen and ALTERNATE not in third.seen and b"04050" not in third.seen


def replay(*chunks):
    history = History()
    for chunk in chunks:
        history.append(chunk)
    return history.replay()


@pytest.mark.parametrize(
    "question",
    [b"[6n", b"[c", b"[>0c", b"[?2026$p", b"[>q", b"[?u", b"[18t", b"]11;?\x07", b"]4;1;?\x1b\\", b"P+q544e\x1b\\"],
)
def test_a_replay_asks_the_terminal_nothing(question):
    assert replay(b"\x1b[1ma\x1b" + question + b"b") == b"\x1b[1mab"


def test_modes_outlast_the_output_that_set_them():
    replayed = replay(b"\x1b[?2004;1h\x1b[?25l\x1b[?25h", b"line\r\n" * 400_000, b"$ ")
    assert replayed.startswith(b"line") and replayed.endswith(b"\x1b[?2004h\x1b[?1h\x1b[?25h$ ")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([ALTERNATE, b"\x1b[?1049l", b"\x1b[?1h", b"\x1bc", b"\x1b[6n", b"\x1b", b"a\n"])))
def test_a_replay_does_not_depend_on_how_output_was_split(pieces):
    output = b"".join(pieces)
    assert replay(*(bytes([byte]) for byte in output)) == replay(output)
