"""The parts of the Connect protocol that the Python SDK does not reach."""

import base64
import json

import httpx
import pytest

from tests.support import eventually


def frame(message):
    payload = json.dumps(message).encode()
    return b"\0" + len(payload).to_bytes(4) + payload


@pytest.fixture
def envd(stack, sandbox):
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox._envd_access_token}
    headers["Content-Type"] = "application/connect+json"
    with httpx.Client(base_url=f"{stack.url}/process.Process", headers=headers, timeout=60) as client:
        yield client


def test_a_silent_stream_is_kept_alive_and_input_arrives_while_it_is_sent(sandbox, envd):
    def typing():
        yield frame({"start": {"process": {"tag": "typist"}}})
        yield frame({"data": {"input": {"stdin": base64.b64encode(b"streamed-in\n").decode()}}})
        eventually(lambda: sandbox.files.exists("streamed-in"))

    start = frame({"process": {"cmd": "sh", "args": ["-c", "read name; touch $name"]}, "tag": "typist"})
    with envd.stream("POST", "/Start", content=start, headers={"Keepalive-Ping-Interval": "1"}) as response:
        chunks = response.iter_bytes()
        assert any(b"keepalive" in chunk for chunk in chunks)
        assert envd.post("/StreamInput", content=typing()).content.endswith(b"\2\0\0\0\2{}")
        assert b'"exited": true' in b"".join(chunks)


@pytest.mark.parametrize(
    "body", [b"", b"\0\0\0\0\5{}", b"\0\xff\xff\xff\xff", frame([]), frame({"process": 1})], ids=repr
)
def test_a_bad_frame_is_an_invalid_argument(envd, body):
    assert envd.post("/Start", content=body).json()["code"] == "invalid_argument"
