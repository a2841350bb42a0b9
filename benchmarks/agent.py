"""What a command costs in the agent, with no web server or database on the way.

sudo .venv/bin/python -m benchmarks.agent [--runtime container] [--count 300]
"""

import argparse
import statistics
import time

from machines.relay.client import Agent
from tests.support import temporary_workspace
from tests.support.stack import Stack

CASES = {
    "round trip": ("ping", {}),
    "true, as a program": ("commands.run", {"command": ["true"]}),
    "true, in a new bash": ("commands.run", {"command": "true"}),
    "true, in a session": ("commands.run", {"command": "true", "session": "benchmark"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="container")
    parser.add_argument("--count", type=int, default=300)
    options = parser.parse_args()
    with Stack() as stack, stack.client() as api, temporary_workspace(api, runtime=options.runtime) as workspace:
        agent = Agent(stack.layout, workspace["id"])
        for title, (op, args) in CASES.items():
            times_ms = []
            for _ in range(options.count):
                began = time.perf_counter()
                result = agent.call_blocking(op, args)
                times_ms.append((time.perf_counter() - began) * 1000)
                assert not result.get("exit_code"), result
            print(f"{title:22} median {statistics.median(times_ms):6.2f} ms, best {min(times_ms):6.2f} ms")


if __name__ == "__main__":
    main()
