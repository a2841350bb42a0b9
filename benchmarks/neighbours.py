"""Runs one team's heavy loads beside a quiet team, and prints a table of what the quiet team sees.

sudo .venv/bin/python -m benchmarks.neighbours [--seconds 12] [LOAD ...]

It fails if a target is missed.
"""

import argparse
import multiprocessing
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import httpx

from benchmarks.loads import LOADS, Client
from benchmarks.speed import latency
from benchmarks.speed.timing import p99, timed_ms
from benchmarks.transfer import MAX_GROWTH_MIB, memory_mib
from machines.yielding import yield_cpu
from tests.support import run, temporary_workspace
from tests.support.stack import Stack

MAX_ECHO_P99_MS = 50
MAX_WAKE_RATIO = 3

HEAD = (
    "| The other team's load | Echo | Echo, p99 | List | Wake | Wake, times unloaded | Web server's growth | Targets "
    "| What the load got |\n" + "|---" * 9 + "|"
)


@dataclass
class Samples:
    echo_ms: list[float]
    list_ms: list[float]
    wake_ms: list[float]


@dataclass
class QuietTeam:
    api: httpx.Client
    screen: latency.Screen
    sleeper: dict

    def sample(self, seconds: float, is_ready: Callable[[], bool] = lambda: True) -> Samples:
        """Type in one workspace, and meanwhile list and wake another. The seconds count once `is_ready` holds."""
        samples, deadline = Samples([], [], []), time.monotonic() + seconds

        def keep_typing() -> None:
            while time.monotonic() < deadline:
                samples.echo_ms.append(self.screen.echo_ms())
                time.sleep(0.02)

        with ThreadPoolExecutor(1) as thread:
            typing = thread.submit(keep_typing)
            while time.monotonic() < deadline:
                self.api.post(f"/workspaces/{self.sleeper['id']}/suspend").raise_for_status()
                time.sleep(0.2)
                samples.wake_ms.append(timed_ms(lambda: run(self.api, self.sleeper, "true")))
                samples.list_ms.append(timed_ms(lambda: self.api.get("/workspaces").raise_for_status()))
                deadline = deadline if is_ready() else time.monotonic() + seconds
                time.sleep(0.2)
            typing.result()
        return samples


@contextmanager
def quiet_team(stack: Stack) -> Iterator[QuietTeam]:
    team = stack.new_team()
    with team.api as api, temporary_workspace(api) as awake, temporary_workspace(api) as sleeper:
        url = f"ws://127.0.0.1:{stack.port}/ws/workspaces/{awake['id']}/terminals/main"
        with latency.roost(url, team.api_key) as screen:
            screen.run("true")
            screen.type("cat >/dev/null\n")
            time.sleep(1)  # keys that come before `cat` are not echoed
            yield QuietTeam(api, screen, sleeper)


@contextmanager
def running(clients: list[Client]) -> Iterator[Callable[[], Counter[str]]]:
    """Run clients in a process of the lowest priority. Yields a function that counts how their attempts have ended."""

    def serve(pipe: Connection) -> None:
        def keep_going(client: Client) -> None:
            try:
                while True:
                    outcomes.append(client())
            except Exception as error:
                outcomes.append(f"FAILED with {error!r:.100}")

        yield_cpu()
        outcomes: list[str] = []
        for client in clients:
            threading.Thread(target=keep_going, args=(client,), daemon=True).start()
        pipe.send(None)
        ours.close()  # so that this process ends with the benchmark, however that ends
        while True:
            pipe.recv()
            pipe.send(Counter(outcomes[:]))

    def count() -> Counter[str]:
        ours.send(None)
        return ours.recv()

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=serve, args=(theirs,))
    process.start()
    try:
        ours.recv()
        yield count
    finally:
        process.kill()
        process.join()


def report(title: str, samples: Samples, unloaded: Samples, growth_mib: float, outcomes: Counter[str]) -> bool:
    """Print a row, and return whether it meets the targets. A load that broke down proves nothing, and so does not."""
    median = statistics.median
    ratio = median(samples.wake_ms) / median(unloaded.wake_ms)
    met = p99(samples.echo_ms) < MAX_ECHO_P99_MS and ratio <= MAX_WAKE_RATIO and growth_mib < MAX_GROWTH_MIB
    met &= not any(outcome.startswith("FAILED") or outcome.endswith(" 500") for outcome in outcomes)
    times_ms = (median(samples.echo_ms), p99(samples.echo_ms), median(samples.list_ms), median(samples.wake_ms))
    cells = [title, *(f"{each:.1f} ms" for each in times_ms), f"{ratio:.1f}", f"{growth_mib:.0f} MiB"]
    cells += ["met" if met else "missed", ", ".join(f"{name}: {count}" for name, count in sorted(outcomes.items()))]
    print(f"| {' | '.join(cells)} |", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"by default all of: {', '.join(LOADS)}")
    parser.add_argument("--seconds", type=float, default=12, help="how long each load is watched")
    options = parser.parse_args()
    if unknown := set(options.loads) - set(LOADS):
        parser.error(f"There is no load {unknown.pop()}.")
    as_from_a_shell = ("prlimit", "--nofile=1024:", sys.executable, "-m", "roost")
    with Stack(roost=as_from_a_shell) as stack, quiet_team(stack) as quiet:
        print(HEAD)
        quiet.sample(2)
        unloaded, web = quiet.sample(options.seconds), stack.pid("web")
        results = [report("None", unloaded, unloaded, 0, Counter())]
        for load in (LOADS[name] for name in options.loads or LOADS):
            with load.scene(stack) as clients:
                Path(f"/proc/{web}/clear_refs").write_text("5")  # resets the high-water mark
                before_mib = memory_mib(web, "VmRSS")
                with running(clients) as outcomes:
                    samples = quiet.sample(options.seconds, lambda load=load: outcomes().total() >= load.ready_after)
                    growth_mib = memory_mib(web, "VmHWM") - before_mib
                    results.append(report(load.title, samples, unloaded, growth_mib, outcomes()))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
