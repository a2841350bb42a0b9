"""What OpenSSH's client never sends. tests/terminals/ssh covers what it does."""

import struct

import pytest

UNSUPPORTED, BAD_MESSAGE, FAILURE = 8, 5, 4


def packet(kind, body=b""):
    return struct.pack("!IBI", len(body) + 5, kind, 7) + body


def serve(guest, data):
    return guest.run(["/.roost/bin/run", "guest.sftp"], stdin=data)


def test_bad_requests_are_answered_and_the_session_goes_on(guest):
    requests = {
        packet(99): UNSUPPORTED,
        packet(200, b"\0\0\0\x01x"): UNSUPPORTED,
        packet(17, b"\xff\xff\xff\xffcut"): BAD_MESSAGE,
        packet(17, b"\0\0\0\x01\0"): BAD_MESSAGE,
        packet(5, b"\0\0\0\x01x" + bytes(12)): FAILURE,
    }
    replies, codes = serve(guest, b"".join(requests))["stdout"], []
    while replies:
        size_bytes, _, _, code = struct.unpack_from("!IBII", replies)
        codes.append(code)
        replies = replies[4 + size_bytes :]
    assert codes == list(requests.values())


@pytest.mark.parametrize("size_bytes", [0, 2**31])
def test_an_impossible_packet_ends_the_session(guest, size_bytes):
    result = serve(guest, size_bytes.to_bytes(4))
    assert result["exit_code"] == 1 and b"packet holds" in result["stderr"]
