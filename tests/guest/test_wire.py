"""The frame parser, and the relay, against a guest that sends garbage."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guest import wire
from guest.stream import Stream
from guest.wire import Frame, Kind
from machines.errors import GuestError, GuestUnreachable
from machines.relay.client import Agent

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)

EMPTY = wire.encode(0, 0)
START, END = EMPTY[:8], EMPTY[-8:]
MARK = START[:-1]
awkward = st.lists(st.sampled_from([START, END, MARK, MARK[:3], MARK[3:], b"=", b">"]) | st.binary(max_size=9)).map(
    b"".join
)
frames = st.builds(Frame, st.integers(0, 255), st.integers(0, 2**32 - 1), awkward)


def parse(data, step):
    parser = wire.Parser()
    return [frame for start in range(0, len(data), step) for frame in parser.feed(data[start : start + step])]


@seeded
@given(st.lists(frames, max_size=5), st.integers(1, 50))
def test_frames_arrive_whole_however_they_are_split(sent, step):
    assert parse(b"".join(wire.encode(*frame) for frame in sent), step) == sent


@seeded
@given(frames, frames, st.integers(1, 200), st.integers(1, 50))
def test_a_frame_cut_at_either_end_is_dropped(cut, whole, lost, step):
    for remains in (wire.encode(*cut)[:-lost], wire.encode(*cut)[lost:]):
        assert parse(remains + wire.encode(*whole), step) == [whole]


@seeded
@given(awkward, frames, st.integers(1, 50))
def test_a_frame_after_garbage_is_found(garbage, frame, step):
    assert parse(garbage + wire.encode(*frame), step)[-1] == frame


@pytest.mark.parametrize("filler", [b"x" * 8, START, MARK + b"="])
def test_a_frame_that_never_ends_takes_bounded_memory(filler):
    parser = wire.Parser()
    parser.feed(START)
    for _ in range(20):
        assert parser.feed(filler * 2**17) == []
        assert len(parser.pending) < 1.2 * wire.MAX_PAYLOAD_BYTES
    assert parser.feed(wire.encode(4, 1, b"a")) == [Frame(4, 1, b"a")]


def test_an_oversized_frame_is_dropped():
    largest = bytes(wire.MAX_PAYLOAD_BYTES)
    assert parse(wire.encode(4, 1, largest + b"x") + wire.encode(4, 2, largest), 2**18) == [Frame(4, 2, largest)]


@seeded
@given(st.binary() | st.from_regex(rb'\A\{"(a|\\u0000bytes)":(\[|\]|"=?a*"|NaN|1|null)+\}\Z'))
def test_a_message_is_a_dict_or_a_wire_error(payload):
    try:
        assert isinstance(wire.unpack(payload), dict)
    except wire.WireError as error:
        assert "JSON" in str(error)


async def call_impostor(host, name, answer):
    """Call a guest that greets properly, and then sends `answer(stream number)` and hangs up."""

    async def serve(reader, writer):
        parser = wire.Parser()
        while not writer.is_closing() and (data := await reader.read(2**16)):
            for kind, number, payload in parser.feed(data):
                if kind == Kind.HELLO:
                    writer.write(wire.encode(kind, 0, payload))
                elif kind == Kind.OPEN:
                    writer.write(answer(number))
                    writer.close()

    host.endpoint(name).mkdir(parents=True)
    host.endpoint(name).chmod(0o755)
    async with await asyncio.start_unix_server(serve, host.endpoint(name) / "agent.sock"):
        (host.endpoint(name) / "agent.sock").chmod(0o666)
        return await Agent(host, name).call("ping", timeout_s=30)


async def test_the_relay_outlives_guests_that_send_nonsense(host, name):
    chance = random.Random(7)
    payloads = [b"", b"{}", b"[]", b"\xff", b"[" * 5000, b'{"op":"egress"}', b'{"op":[],"code":{},"quiesced":1}']

    def nonsense(number):
        return b"".join(
            wire.encode(chance.randrange(11), chance.choice([0, 2, 3, number]), chance.choice(payloads))
            + chance.randbytes(chance.randrange(9))
            for _ in range(8)
        )

    for attempt in range(60):
        try:
            assert isinstance(await call_impostor(host, f"{name}-{attempt}", nonsense), dict)
        except (GuestError, GuestUnreachable) as error:
            assert "did not answer" not in str(error) and "relay" not in str(error)
    assert await call_impostor(host, name, lambda number: wire.encode(Kind.RESULT, number, b'{"a":1}')) == {"a": 1}


async def test_a_guest_that_ignores_its_window_is_cut_off():
    stream = Stream(lambda *frame: None, window_bytes=1000)
    with pytest.raises(wire.WireError, match="window"):
        for _ in range(20):
            stream.receive(Kind.DATA, b"")
