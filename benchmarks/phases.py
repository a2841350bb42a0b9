"""Where the time of each kind of start goes, from the worker's log.

sudo .venv/bin/python -m benchmarks.phases [--rounds 9]
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

import httpx

from benchmarks.speed import starts
from tests.support import temporary_workspace
from tests.support.stack import Stack

PHASES = {
    "queued": "Request and queue",
    "snapshot_taken": "Saving the parent",
    "prepared": "Disks and jail",
    "launched": "Restore",
    "answered": "Agent's first answer",
    "set_up": "Clock, identity, network",
    "recorded": "Recording the state",
    "done": "Reply and first command",
}


def phases_ms(stack: Stack, api: httpx.Client, start: Callable[[], object]) -> dict[str, float]:
    """Of a fork's children, the last to end a phase counts."""

    def watched() -> None:
        ends["begun"] = time.time()
        start()
        ends["done"] = time.time()

    ends: dict[str, float] = {}
    starts.made_ms(api, watched)
    for line in (stack.layout.logs / "worker.log").read_text().splitlines():
        if '"roost.phases"' in line:
            entry = json.loads(line)
            if ends["begun"] < (at := datetime.fromisoformat(entry["time"]).timestamp()) < ends["done"]:
                ends[entry["message"]] = at
    took, reached = {}, ends["begun"]
    for phase in PHASES:
        took[phase] = max(ends.get(phase, reached) - reached, 0) * 1000
        reached += took[phase] / 1000
    return took


def rows(stack: Stack, api: httpx.Client, runtime: str, rounds: int) -> Iterator[str]:
    def row(title: str, start: Callable[[], object], before: Callable[[], object] = lambda: None) -> str:
        samples = []
        for _ in range(rounds + 1):
            before()
            samples.append(phases_ms(stack, api, start))
        medians = (statistics.median(sample[phase] for sample in samples[1:]) for phase in PHASES)
        return f"| {title}, {runtime} | {' | '.join(f'{ms:.0f}' for ms in medians)} |"

    create = partial(starts.create, api, runtime)
    with starts.pool(api, runtime) as full:
        yield row("From a pool", create, full)
    yield row("Without a pool", create)
    with temporary_workspace(api, runtime=runtime) as workspace:
        starts.answer(api, workspace)
        yield row("Fork 8 ways", partial(starts.fork, api, workspace))
        suspend = partial(starts.post, api, f"/workspaces/{workspace['id']}/suspend")
        yield row("Resume", partial(starts.answer, api, workspace), suspend)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    with Stack(env={"ROOST_LOG_LEVEL": "info"}) as stack, stack.client() as api:
        print(f"| Median, in ms | {' | '.join(PHASES.values())} |\n{'|---' * (len(PHASES) + 1)}|")
        for runtime in ("gvisor", "microvm"):
            for line in rows(stack, api, runtime, rounds):
                print(line, flush=True)
