"""What a noisy team does in `benchmarks.neighbours`.

Each load is a context manager that sets its scene, and yields its clients. A client is a function that is called over
and over in a thread, and returns a word for how the attempt ended.
"""

import asyncio
import http.client
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import websockets

from benchmarks.speed import latency
from tests.support import run, temporary_workspace
from tests.support.stack import Stack

MIB = 2**20

Client = Callable[[], str]


class Load(NamedTuple):
    title: str
    scene: Callable[[Stack], AbstractContextManager[list[Client]]]
    ready_after: int = 0
    """How many attempts must have ended before the load is at its height."""


_GRANTS = """
    from accounts.models import ApiKey
    from gateways.e2b.models import Grant

    first = Grant.objects.get()
    owner = {"team": first.key.team, "user": first.key.user, "scopes": first.key.scopes}
    keys = ApiKey.objects.bulk_create(ApiKey(name="load", digest=f"load-{n}", **owner) for n in range(999))
    Grant.objects.bulk_create(Grant(sandbox=first.sandbox, key=key) for key in keys)
"""

_own = threading.local()


def _request(
    stack: Stack, method: str, path: str, body: bytes | Iterable[bytes] | None = None, *, keyed: bool = True
) -> tuple[int, bytes]:
    """Make a request on this thread's connection. Returns the status, and the last piece of the reply."""
    if not hasattr(_own, "connection"):
        _own.connection = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=300)
    header = "Authorization" if path.startswith("/api/") else "X-API-Key"
    key = f"Bearer {stack.api_key}" if header == "Authorization" else stack.api_key
    _own.connection.request(method, path, body, {"Content-Type": "application/json"} | {header: key} if keyed else {})
    response, last = _own.connection.getresponse(), b""
    while piece := response.read(MIB):
        last = piece
    return response.status, last


def _client(stack: Stack, name: str, method: str, path: str, body: object = None, *, keyed: bool = True) -> Client:
    encoded = body if body is None or isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()
    return lambda: f"{name} {_request(stack, method, path, encoded, keyed=keyed)[0]}"


def _once(client: Client) -> Client:
    def attempt() -> str:
        if hasattr(_own, "has_run"):
            threading.Event().wait()
        _own.has_run = True
        return client()

    return attempt


def _terminal(stack: Stack, workspace: dict, name: str) -> str:
    return f"ws://127.0.0.1:{stack.port}/ws/workspaces/{workspace['id']}/terminals/{name}"


@contextmanager
def _workspaces(stack: Stack, count: int) -> Iterator[list[dict]]:
    with stack.client() as api, ExitStack() as made:
        yield [made.enter_context(temporary_workspace(api, memory_mib=512)) for _ in range(count)]


@contextmanager
def wide(stack: Stack) -> Iterator[list[Client]]:
    fields = {f"{number:x}": 0 for number in range(800_000)}
    yield [
        _client(stack, "fields", "POST", "/api/v1/workspaces", fields),
        _client(stack, "labels", "POST", "/api/v1/workspaces", {"labels": fields}),
        _client(stack, "metadata", "POST", "/sandboxes", {"templateID": "base", "metadata": fields}),
    ]


@contextmanager
def deep(stack: Stack) -> Iterator[list[Client]]:
    yield [_client(stack, "create", "POST", "/api/v1/workspaces", b'{"labels":' * 600 + b"0" + b"}" * 600)] * 8


@contextmanager
def signatures(stack: Stack) -> Iterator[list[Client]]:
    with stack.client() as api:
        keyed = {"X-API-Key": stack.api_key}
        made = api.post(f"{stack.url}/sandboxes", json={"templateID": "base", "timeout": 600}, headers=keyed)
        sandbox_id = made.raise_for_status().json()["sandboxID"]
        stack.python(_GRANTS)
        # A signature of the right form is tried against the grants, which a malformed one is not.
        urls = [f"/files?signature={signature}&path={'a' * 100_000}" for signature in ("x", f"v1_{'A' * 43}")]
        yield [_client(stack, "files", "GET", url, keyed=False) for url in urls] * 16
        api.delete(f"/workspaces/{sandbox_id}")


@contextmanager
def sockets(stack: Stack) -> Iterator[list[Client]]:
    async def attach(url: str, held: AsyncExitStack) -> None:
        headers = {"Authorization": f"Bearer {stack.api_key}"}
        opening = websockets.connect(url, additional_headers=headers, proxy=None, open_timeout=60)
        notice = json.loads(await (await held.enter_async_context(opening)).recv())
        assert notice["type"] == "attached", notice

    def open_sixty(workspace: dict) -> str:
        _own.loop, _own.held = asyncio.new_event_loop(), AsyncExitStack()
        for number in range(60):
            _own.loop.run_until_complete(attach(_terminal(stack, workspace, f"t{number % 4}"), _own.held))
        return "sixty attached"

    with _workspaces(stack, 10) as workspaces:
        yield [_once(partial(open_sixty, workspace)) for workspace in workspaces]


@contextmanager
def archives(stack: Stack, count: int) -> Iterator[list[Client]]:
    with _workspaces(stack, count) as workspaces:
        paths = [f"/api/v1/workspaces/{workspace['id']}/archive" for workspace in workspaces]
        yield [_once(_client(stack, "archive", "POST", path)) for path in paths]


@contextmanager
def flood(stack: Stack) -> Iterator[list[Client]]:
    def print_forever(name: str) -> str:
        if not hasattr(_own, "screen"):
            _own.opened = latency.roost(_terminal(stack, workspace, name), stack.api_key)
            _own.screen = _own.opened.__enter__()
            _own.screen.type(f"yes {'0123456789' * 8}\n")
        size_bytes = 0
        while size_bytes < MIB:
            size_bytes += len(_own.screen.read())
        return "MiB printed"

    with _workspaces(stack, 1) as [workspace], stack.client() as api:
        route = f"/api/v1/workspaces/{workspace['id']}"
        run(api, workspace, "head -c 16M /dev/urandom >big")
        yield [
            *[_client(stack, "exec", "POST", f"{route}/exec", {"command": "true"})] * 128,
            *[_client(stack, "16 MiB download", "GET", f"{route}/files?path=big")] * 8,
            *(partial(print_forever, f"flood{number}") for number in range(16)),
        ]


@contextmanager
def uploads(stack: Stack) -> Iterator[list[Client]]:
    def upload() -> str:
        status, reply = _request(stack, "POST", "/api/v1/uploads", iter([os.urandom(MIB)] * 300))
        _request(stack, "DELETE", f"/api/v1/uploads/{json.loads(reply)['id']}")
        return f"upload {status}"

    yield [upload]


LOADS = {
    "wide": Load("Bodies with 800,000 fields, from 3 clients", wide),
    "deep": Load("Bodies nested 600 deep, from 8 clients", deep),
    "signatures": Load("Wrong signatures with a long path and no key, from 32 clients, with 1,000 grants", signatures),
    "sockets": Load("600 terminal sockets", sockets, ready_after=10),
    "archives-12": Load("12 archives at once", partial(archives, count=12)),
    "archives-20": Load("20 archives at once", partial(archives, count=20)),
    "flood": Load("128 exec clients, 8 downloads and 16 flooding terminals", flood),
    "uploads": Load("Uploads of 300 MiB", uploads),
}
