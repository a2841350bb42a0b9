"""Placement and listing with many hosts and workspaces, and with a tenth as many. No guest runs: the hosts are rows.

sudo .venv/bin/python -m benchmarks.control_plane [--hosts 50] [--workspaces 100000]
"""

import argparse
import json

from tests.support.stack import Stack

MEASURE = "from benchmarks.fleet import measure; measure({hosts}, {workspaces})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--workspaces", type=int, default=100_000)
    size = parser.parse_args()
    results = []
    for share in (10, 1):
        with Stack() as stack:
            code = MEASURE.format(hosts=size.hosts // share, workspaces=size.workspaces // share)
            results.append(json.loads(stack.python(code)))
    small, large = results
    print(f"{'Median':44}{f'{size.hosts // 10} hosts':>10}{f'{size.hosts} hosts':>11}   Ratio")
    for name, small_s in small.items():
        print(f"{name:44}{small_s * 1000:7.2f} ms {large[name] * 1000:7.2f} ms {large[name] / small_s:7.2f}")


if __name__ == "__main__":
    main()
