"""What a full host costs each request: 100 running and 1,000 suspended gVisor workspaces, against 10 running.

Each suspended one keeps its memory in the store, so this needs some tens of GiB of free disk.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.speed.starts import answer, create_ms, post
from benchmarks.speed.timing import Row, in_turns, timed_ms

_FEW = 10
_BODY = {"runtime": "gvisor", "memory_mib": 128, "idle_timeout_s": 0, "labels": {"benchmark": "scale"}}


def everything(api: httpx.Client, rounds: int, running: int, suspended: int) -> Iterator[Row]:
    def add(asleep: bool) -> None:
        workspace = post(api, "/workspaces", **_BODY)
        if asleep:
            post(api, f"/workspaces/{workspace['id']}/suspend")

    def measure() -> list[list[float]]:
        time.sleep(10)
        execs, lists = in_turns(
            rounds * 30,
            lambda: timed_ms(lambda: answer(api, first)),
            lambda: timed_ms(lambda: api.get(f"/workspaces?limit={_FEW}").raise_for_status()),
        )
        return [execs, lists, *in_turns(rounds, lambda: create_ms(api, "gvisor"))]

    first = post(api, "/workspaces", **_BODY)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, [False] * (_FEW - 1)))
        few = measure()
        list(threads.map(add, [True] * suspended + [False] * (running - _FEW)))
        many = measure()
    api.delete("/workspaces?label=benchmark=scale", timeout=1800)
    for what, ours, theirs in zip(("Exec", "List page", "Create + first command"), many, few, strict=True):
        yield Row(f"{what}, with {running} running and {suspended} suspended", ours, f"with {_FEW}", theirs, 1.5)
