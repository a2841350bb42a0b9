"""Services, and the ports that they listen on."""

import asyncio
import random

import pytest

from machines.errors import GuestError
from tests.support import eventually

ECHO = """
import socket, sys
server = socket.create_server((sys.argv[1], 8123), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
while client := server.accept()[0]:
    while data := client.recv(65536):
        client.sendall(data)
    client.sendall(b"bye")
    client.close()
"""


@pytest.fixture
def serve(guest):
    def serve(*services):
        guest.services = list(services)
        guest.setup()

    yield serve
    serve()
    eventually(lambda: not guest.ask("ports.list")["items"])


def state(guest, check):
    return eventually(lambda: next(filter(check, guest.ask("services.list")["items"]), None))


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "127.0.0.2"])
async def test_a_port_on_loopback_is_listed_and_reached(guest, serve, address):
    serve({"name": "echo", "command": ["python3", "-c", ECHO, address]})
    [listed] = eventually(lambda: guest.ask("ports.list")["items"])
    pid = state(guest, bool)["pid"]
    assert listed == {"port": 8123, "address": address, "pid": pid, "process": "python3"}
    data = random.Random(1).randbytes(3 * 2**20)

    async def send(stream):
        await stream.send(data)
        await stream.end()

    async with guest.open("ports.dial", {"port": 8123}) as stream:
        assert await anext(stream) == {"connected": True}
        sending = asyncio.create_task(send(stream))
        assert b"".join([item async for item in stream]) == data + b"bye"
        await sending


@pytest.mark.parametrize(("port", "code"), [(8124, "ECONNREFUSED"), (0, "EINVAL"), (70_000, "EINVAL")])
def test_a_port_with_no_server_is_refused(guest, port, code):
    with pytest.raises(GuestError) as caught:
        guest.ask("ports.dial", port=port)
    assert caught.value.code == code


def test_a_service_that_ends_is_started_again(guest, serve):
    serve({"name": "flaky", "command": "echo $A $PWD >&2; exit 3", "env": {"A": "b"}, "cwd": "/etc"})
    assert state(guest, lambda service: service["restarts"] >= 2)["exit_code"] == 3
    assert guest.ask("services.logs", name="flaky")["data"].startswith(b"b /etc\nb /etc\n")


def test_a_service_that_cannot_start_says_why(guest, serve):
    serve({"name": "lost", "command": "true", "cwd": "/nowhere"})
    assert "/nowhere" in state(guest, lambda service: service["message"])["message"]


def test_only_a_change_or_a_request_restarts_a_service(guest, serve):
    service = {"name": "s", "command": "setsid sleep 7003 & sleep 7003"}
    serve(service)
    first = state(guest, lambda service: service["pid"])["pid"]
    serve(service)
    assert state(guest, bool)["pid"] == first
    guest.ask("services.restart", name="s")
    state(guest, lambda service: service["pid"] not in (None, first))
    serve({"name": "s", "command": "echo changed; sleep 600"})
    eventually(lambda: guest.ask("services.logs", name="s")["data"] == b"changed\n")
    assert "7003" not in guest.output("cat /proc/[0-9]*/cmdline; true")
