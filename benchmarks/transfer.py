"""Moves a large file up, down, and down to a slow reader, and watches the memory of Roost's host processes.

sudo .venv/bin/python -m benchmarks.transfer [--size-mib 1024] [--runtime gvisor]

It fails if a hash differs, or if a process grows by 100 MiB.
"""

import argparse
import hashlib
import json
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support import run, temporary_workspace
from tests.support.stack import Stack

MIB = 2**20
MAX_GROWTH_MIB = 100
PROCESSES = ("web", "relay", "worker", "beat", "redis", "postgres")
STALL_S = 10
SLOW_MIBPS = 20


def memory_mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def content(size_mib: int) -> Iterator[bytes]:
    block = random.Random(0).randbytes(MIB - 8)
    return (number.to_bytes(8) + block for number in range(size_mib))


def measure(stack: Stack, size_mib: int, move: Callable[[], dict]) -> dict:
    """Growth is by the kernel's own high-water mark, so no peak falls between two samples."""
    pids = {name: stack.pid(name) for name in PROCESSES}
    for pid in pids.values():
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = {name: memory_mib(pid, "VmRSS") for name, pid in pids.items()}
    began = time.perf_counter()
    result = move()
    speed = size_mib / (time.perf_counter() - began)
    growth = {name: round(memory_mib(pid, "VmHWM") - before[name], 1) for name, pid in pids.items()}
    return result | {"mibps": round(speed), "growth_mib": growth}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size-mib", type=int, default=1024)
    parser.add_argument("--runtime", default="gvisor")
    options = parser.parse_args()
    size_mib, expected = options.size_mib, hashlib.sha256()
    for chunk in content(size_mib):
        expected.update(chunk)

    def upload() -> dict:
        api.put(url, content=content(size_mib)).raise_for_status()
        return {}

    def download(slowly: bool) -> dict:
        digest, began, first_byte_s = hashlib.sha256(), time.perf_counter(), None
        with api.stream("GET", url) as response:
            for chunk in response.iter_raw():
                if first_byte_s is None:
                    first_byte_s = time.perf_counter() - began
                    time.sleep(STALL_S * slowly)
                digest.update(chunk)
                if slowly:
                    time.sleep(len(chunk) / MIB / SLOW_MIBPS)
        return {"equal": digest.digest() == expected.digest(), "first_byte_ms": round((first_byte_s or 0) * 1000)}

    with Stack() as stack, stack.client() as api, temporary_workspace(api, runtime=options.runtime) as workspace:
        url = f"/workspaces/{workspace['id']}/files?path=big"
        results = {"up": measure(stack, size_mib, upload)}
        results["up"]["equal"] = run(api, workspace, "sha256sum big")["stdout"].startswith(expected.hexdigest())
        results["down"] = measure(stack, size_mib, lambda: download(False))
        results["down_slowly"] = measure(stack, size_mib, lambda: download(True))
    print(json.dumps({"runtime": options.runtime, "size_mib": size_mib, **results}, indent=2))
    return not all(each["equal"] and max(each["growth_mib"].values()) < MAX_GROWTH_MIB for each in results.values())


if __name__ == "__main__":
    sys.exit(main())
