"""A microVM's create and resume, to the end of a first command, beside bare QEMU restoring the same guest.

sudo .venv/bin/python -m benchmarks.restore [--rounds 9]

These are two rows of `benchmarks.speed`, which need no peer installed, held to a looser bound.
"""

import argparse

from benchmarks.speed import bare, starts
from benchmarks.speed.timing import Row
from tests.support.stack import Stack

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    with Stack() as stack, stack.client() as api, bare.prepared(stack.layout, "microvm") as qemu:
        print(Row.HEAD, *starts.without_a_pool(api, "microvm", qemu, rounds, target=2), sep="\n")
