"""Commands and terminals in a running container, beside servers that have no sandbox at all."""

import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from websockets.sync.client import connect

from benchmarks.speed import peers
from benchmarks.speed.starts import Workspace, answer, post
from benchmarks.speed.timing import Row, in_turns, timed_ms
from tests.support.stack import Stack

_OUTPUT_MB = 20


@dataclass
class Screen:
    """A terminal, whichever protocol leads to it."""

    type: Callable[[str], None]
    read: Callable[[], bytes]

    def run(self, command: str) -> int:
        """Returns how many bytes it printed."""
        self.type(f"{command}; echo fin$((1+1))\n")
        size_bytes, tail = 0, b""
        while b"fin2" not in tail:
            size_bytes += len(data := self.read())
            tail = tail[-4:] + data[-200:]
        return size_bytes

    def echo_ms(self) -> float:
        def echo(key: str) -> None:
            self.type(key)
            while key.encode() not in self.read():
                pass

        took_ms = timed_ms(lambda: echo("x"))
        echo("\n")
        time.sleep(0.002)
        return took_ms

    def output_ms_per_mb(self) -> float:
        began = time.perf_counter()
        size_bytes = self.run(f"yes {'0123456789' * 8} | head -c {_OUTPUT_MB}MB")
        assert size_bytes >= _OUTPUT_MB * 1e6
        return (time.perf_counter() - began) * 1e9 / size_bytes


@contextmanager
def roost(url: str, api_key: str) -> Iterator[Screen]:
    with connect(url, additional_headers={"Authorization": f"Bearer {api_key}"}, proxy=None) as socket:

        def read() -> bytes:
            if isinstance(frame := socket.recv(60), str):
                return b""
            socket.send(json.dumps({"type": "ack", "bytes": len(frame)}))
            return frame

        yield Screen(lambda keys: socket.send(keys.encode()), read)


@contextmanager
def terminado() -> Iterator[Screen]:
    with peers.terminado() as url, connect(url, proxy=None) as socket:
        yield Screen(
            lambda keys: socket.send(json.dumps(["stdin", keys])), lambda: str(json.loads(socket.recv(60))[1]).encode()
        )


@contextmanager
def ttyd() -> Iterator[Screen]:
    with peers.ttyd() as url, connect(url, subprotocols=["tty"], proxy=None, compression=None) as socket:
        socket.send(json.dumps({"AuthToken": "", "columns": 80, "rows": 24}))
        yield Screen(lambda keys: socket.send(f"0{keys}".encode()), lambda: socket.recv(60, decode=False)[1:])


def commands(api: httpx.Client, workspace: Workspace, rounds: int) -> Iterator[Row]:
    with peers.swe_rex() as rex:
        ours, theirs = in_turns(
            rounds * 30,
            lambda: timed_ms(lambda: answer(api, workspace)),
            lambda: timed_ms(lambda: post(rex, "/execute", command="true", shell=True)),
        )
        yield Row("Exec of `true`, container", ours, "SWE-ReX", theirs, 2)
        post(rex, "/create_session", session_type="bash", startup_timeout=30)
        ours, theirs = in_turns(
            rounds * 3,
            lambda: timed_ms(lambda: post(api, f"/workspaces/{workspace['id']}/sessions/main/exec", command="true")),
            lambda: timed_ms(lambda: post(rex, "/run_in_session", action_type="bash", command="true")),
        )
        yield Row("The same in a shell session", ours, "SWE-ReX", theirs, 0.1)


def terminals(stack: Stack, workspace: Workspace, rounds: int) -> Iterator[Row]:
    url = f"{stack.url.replace('http', 'ws')}/ws/workspaces/{workspace['id']}/terminals"
    with roost(f"{url}/output", stack.api_key) as ours, ttyd() as peer:
        rates, theirs = in_turns(rounds, ours.output_ms_per_mb, peer.output_ms_per_mb)
        yield Row("Terminal output, container", rates, "ttyd", theirs, 2, unit="ms/MB")
    with roost(f"{url}/echo", stack.api_key) as ours, terminado() as peer:
        for screen in (ours, peer):
            screen.run("true")
            screen.type("cat >/dev/null\n")
        time.sleep(1)
        echoes, theirs = in_turns(rounds * 50, ours.echo_ms, peer.echo_ms)
        yield Row("Keystroke echo, container", echoes, "terminado", theirs, 3)
        # In a process of its own, or the two readers would wait for each other's turn in this interpreter.
        flood = multiprocessing.get_context("spawn").Process(target=_flood, args=(f"{url}/flood", stack.api_key))
        flood.start()
        try:
            time.sleep(3)
            [echoes] = in_turns(rounds * 50, ours.echo_ms)
            assert flood.is_alive()
        finally:
            flood.terminate()
        yield Row("The same while another terminal floods", echoes, target=20)


def _flood(url: str, api_key: str) -> None:
    with roost(url, api_key) as screen:
        screen.run("yes")
