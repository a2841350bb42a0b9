"""Prints a table of medians, p99 and ratios, a row at a time.

scripts/install-peers
sudo .venv/bin/python -m benchmarks.speed [--rounds 9] [PART ...]
"""

import argparse
from collections.abc import Iterator

import httpx

from benchmarks.speed import latency, scale, starts
from benchmarks.speed.timing import Row
from machines import runtimes
from tests.support import temporary_workspace
from tests.support.stack import Stack

PARTS = (*runtimes.NAMES, "commands", "terminals", "scale")


def rows(stack: Stack, api: httpx.Client, part: str, options: argparse.Namespace) -> Iterator[Row]:
    if part in runtimes.NAMES:
        yield from starts.everything(stack, api, part, options.rounds)
    elif part == "scale":
        yield from scale.everything(api, options.rounds, options.running, options.suspended)
    else:
        with temporary_workspace(api) as workspace:
            if part == "commands":
                yield from latency.commands(api, workspace, options.rounds)
            else:
                yield from latency.terminals(stack, workspace, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=9, help="samples of a start; quicker things get more")
    parser.add_argument("--running", type=int, default=100)
    parser.add_argument("--suspended", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}.")
    with Stack() as stack, stack.client() as api:
        print(Row.HEAD)
        for part in options.parts or PARTS:
            for row in rows(stack, api, part, options):
                print(row, flush=True)


if __name__ == "__main__":
    main()
