"""Flow control in the web server, seen from real sockets."""

import contextlib
import hashlib
import os
import socket
import subprocess
import sys
import time

import httpx
import pytest
import websockets

from roost.host.programs import CODE
from tests.support import eventually

MIB = 1024 * 1024
KERNEL_BUFFERS = 48 * MIB  # the most that the two ends of a loopback connection can hold


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([sys.executable, "-m", "tests.roost.web.probe_app", str(port)], cwd=CODE)

    def answers():
        with contextlib.suppress(httpx.ConnectError):
            return client.get("/progress").is_success

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            eventually(answers)
            yield client
    finally:
        process.terminate()
        assert process.wait(30) == 0


def connect(server, head):
    connection = socket.create_connection(("127.0.0.1", server.base_url.port), timeout=30)
    connection.sendall(head.replace("\n", "\r\n").encode())
    return connection


def stalled_at(server, name):
    """How much the application had sent once it could send no more."""
    before, now = -1, 0
    while not now or now != before:
        time.sleep(0.2)
        before, now = now, server.get(f"/progress?{name}").json()
    return now


def send_until_blocked(connection, data):
    connection.settimeout(0.5)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < len(data):
            sent += connection.send(memoryview(data)[sent : sent + MIB])
    connection.settimeout(60)
    return sent


@pytest.mark.parametrize("size", [0, 1, 3 * MIB + 7])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_arrives_whole(server, size, chunked):
    data = os.urandom(size)
    content = iter([data[:5], data[5:]]) if chunked else data
    assert server.post("/digest", content=content).json() == hashlib.sha256(data).hexdigest()


def test_an_upload_waits_for_the_application(server):
    data = bytes(128 * MIB)
    with connect(server, f"PUT /digest?upload HTTP/1.1\nContent-Length: {len(data)}\nConnection: close\n\n") as upload:
        sent = send_until_blocked(upload, data)
        assert sent < KERNEL_BUFFERS
        server.get("/release?upload")
        upload.sendall(memoryview(data)[sent:])
        assert hashlib.sha256(data).hexdigest().encode() in upload.makefile("rb").read()


def test_a_download_waits_for_the_client(server):
    with server.stream("GET", "/flood?download") as response:
        assert stalled_at(server, "download") < KERNEL_BUFFERS
        assert sum(map(len, response.iter_raw())) == 128 * MIB


def test_a_refusal_comes_before_the_body_and_without_an_invitation_to_send_it(server):
    with connect(server, f"PUT /refuse HTTP/1.1\nContent-Length: {2**40}\nExpect: 100-continue\n\n") as upload:
        reply = upload.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 401")
    assert b"Connection: close" in reply


def test_a_client_that_sends_its_body_regardless_still_sees_the_refusal(server):
    assert server.put("/refuse", content=bytes(20 * MIB)).status_code == 401


def test_a_client_that_waits_is_asked_for_its_body(server):
    with connect(server, "PUT /digest HTTP/1.1\nContent-Length: 2\nExpect: 100-continue\nConnection: close\n\n") as up:
        assert up.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        up.sendall(b"hi")
        assert hashlib.sha256(b"hi").hexdigest().encode() in up.makefile("rb").read()


def test_pipelined_requests_keep_their_own_bodies(server):
    head = "PUT /digest HTTP/1.1\nContent-Length: 3\n"
    with connect(server, f"{head}\none{head}Connection: close\n\ntwo") as connection:
        replies = connection.makefile("rb").read().decode()
    assert replies.index(hashlib.sha256(b"one").hexdigest()) < replies.index(hashlib.sha256(b"two").hexdigest())


def test_a_reply_that_breaks_off_cannot_pass_for_a_whole_one(server):
    with pytest.raises(httpx.RemoteProtocolError):
        server.get("/break")


def test_an_application_that_sends_nothing_is_a_500(server):
    assert server.get("/silent").status_code == 500


async def test_websocket_output_waits_for_the_client_and_the_close_has_its_reason(server):
    async with websockets.connect(f"ws://127.0.0.1:{server.base_url.port}/flood?out", proxy=None) as client:
        assert stalled_at(server, "out") < KERNEL_BUFFERS
        assert sum([len(await client.recv()) for _ in range(2048)]) == 128 * MIB
        await client.wait_closed()
    assert (client.close_code, client.close_reason) == (1008, "that was all")


def handshake(path):
    return (
        f"GET {path} HTTP/1.1\nHost: localhost\nUpgrade: websocket\nConnection: Upgrade\n"
        "Sec-WebSocket-Version: 13\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\n\n"
    )


def test_a_read_full_of_tiny_frames_is_parsed_in_turns_and_none_is_lost(server):
    pong, key = b"\x8a\x80" + bytes(4), b"\x82\x81" + bytes(4) + b"k"
    with connect(server, handshake("/count?tiny")) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 101")
        server.get("/release?tiny")
        connection.sendall((pong + key) * 10_000)
        eventually(lambda: server.get("/progress?tiny").json() == 10_000)
    assert server.get("/progress?turns").json() > 0


def test_websocket_input_waits_for_the_application(server):
    frames = (b"\x82\xfe\x80\x00" + bytes(4) + bytes(0x8000)) * 2048
    with connect(server, handshake("/count?in")) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 101")
        sent = send_until_blocked(connection, frames)
        assert sent < KERNEL_BUFFERS
        server.get("/release?in")
        connection.sendall(memoryview(frames)[sent:])
        eventually(lambda: server.get("/progress?in").json() == 64 * MIB)


@pytest.mark.parametrize(("size", "status"), [(2**16, b"200"), (2**20, b"414")])
def test_a_long_url_is_answered(server, size, status):
    with connect(server, f"GET /progress?{'x' * size} HTTP/1.1\nHost: localhost\n\n") as connection:
        assert connection.recv(100).split()[1] == status
