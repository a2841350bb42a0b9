"""From nothing, or from sleep, to the end of a first command. Workspaces have the default image and size."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.speed import bare
from benchmarks.speed.timing import SETTLE_S, Row, in_turns, timed_ms
from machines.cgroups import Cgroup
from tests.support import eventually, run, temporary_workspace
from tests.support.stack import Stack

Workspace = dict[str, Any]

_LABELS = {"benchmark": "starts"}
_CHILDREN = 8


def post(api: httpx.Client, path: str, **body: object) -> Any:
    response = api.post(path, json=body)
    assert response.is_success, response.text
    return response.json()


def answer(api: httpx.Client, workspace: Workspace) -> None:
    assert run(api, workspace, "true")["exit_code"] == 0


def made_ms(api: httpx.Client, make: Callable[[], object]) -> float:
    time.sleep(SETTLE_S)
    try:
        return timed_ms(make)
    finally:
        api.delete("/workspaces?label=benchmark=starts").raise_for_status()


def create(api: httpx.Client, runtime: str) -> None:
    answer(api, post(api, "/workspaces", runtime=runtime, labels=_LABELS))


def create_ms(api: httpx.Client, runtime: str) -> float:
    return made_ms(api, lambda: create(api, runtime))


def fork(api: httpx.Client, parent: Workspace) -> list[Workspace]:
    children = post(api, f"/workspaces/{parent['id']}/fork", count=_CHILDREN, labels=_LABELS)["items"]
    assert not any(child["memory_lost"] for child in children)
    with ThreadPoolExecutor(_CHILDREN) as threads:
        list(threads.map(answer, [api] * _CHILDREN, children))
    return children


def without_a_pool(api: httpx.Client, runtime: str, peer: bare.Bare, rounds: int, target: float) -> Iterator[Row]:
    with temporary_workspace(api, runtime=runtime) as sleeper:

        def resume_ms() -> float:
            post(api, f"/workspaces/{sleeper['id']}/suspend")
            time.sleep(SETTLE_S)
            return timed_ms(lambda: answer(api, sleeper))

        created, resumed, theirs = in_turns(rounds, lambda: create_ms(api, runtime), resume_ms, peer.sample_ms)
    yield Row(f"Create without a pool + first command, {runtime}", created, peer.title, theirs, target)
    yield Row(f"Resume + first command, {runtime}", resumed, peer.title, theirs, target)


def from_a_pool(api: httpx.Client, runtime: str, peer: bare.Bare, rounds: int) -> Row:
    with pool(api, runtime) as full:
        ours, theirs = in_turns(rounds, lambda: full() and create_ms(api, runtime), lambda: full() and peer.sample_ms())
    target = 2 if runtime == "container" else 0.4
    return Row(f"Create from a pool + first command, {runtime}", ours, peer.title, theirs, target)


def forked(stack: Stack, api: httpx.Client, runtime: str, peer: bare.Bare, rounds: int) -> Iterator[Row]:
    with temporary_workspace(api, runtime=runtime) as parent:
        answer(api, parent)
        ours, theirs = in_turns(
            rounds, lambda: made_ms(api, lambda: fork(api, parent)), lambda: peer.sample_ms(_CHILDREN)
        )
        yield Row(f"Fork 8 ways until all have answered, {runtime}", ours, f"8 of {peer.title}", theirs, 1.4)
        if runtime == "microvm":
            children = fork(api, parent)
            time.sleep(5)
            private = [_private_mib(Cgroup(stack.layout, child["id"])) for child in children]
            api.delete("/workspaces?label=benchmark=starts")
            yield Row("Private memory of an idle forked microVM", private, target=40, unit="MiB")


def everything(stack: Stack, api: httpx.Client, runtime: str, rounds: int) -> Iterator[Row]:
    with bare.prepared(stack.layout, runtime) as peer:
        yield from_a_pool(api, runtime, peer, rounds)
        if runtime != "container":
            yield from without_a_pool(api, runtime, peer, rounds, 1.4)
            yield from forked(stack, api, runtime, peer, rounds // 2 + 1)


@contextmanager
def pool(api: httpx.Client, runtime: str) -> Iterator[Callable[[], Any]]:
    """Yields a function that waits until it is full."""
    made = api.put("/admin/pools", json={"runtime": runtime, "size": 2}).raise_for_status().json()
    try:
        yield lambda: eventually(lambda: api.get("/pools").json()["items"][0]["ready"] == 2, 300)
    finally:
        api.delete(f"/admin/pools/{made['id']}")


def _private_mib(cgroup: Cgroup) -> float:
    """Of QEMU and its jail. The emulator's code cache is the one mapping that is both writable and executable."""
    total_kib, counts = 0, False
    for line in (line for pid in cgroup.pids() for line in Path(f"/proc/{pid}/smaps").read_text().splitlines()):
        first, second, *_ = (*line.split(), "")
        if not first.endswith(":"):
            counts = not second.startswith("rwx")
        elif counts and first in ("Private_Clean:", "Private_Dirty:"):
            total_kib += int(second)
    return total_kib / 1024
