"""`roost doctor`: what this host can run, and how to mend what it cannot."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from machines import cgroups, runtimes
from machines.errors import MachineError
from machines.layout import Layout
from roost.host import databases, environment
from roost.host.errors import HostError
from roost.host.programs import PATH

PACKAGES = {
    "bwrap": "bubblewrap",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "mmdebstrap": "mmdebstrap",
    "skopeo": "skopeo",
    "umoci": "umoci",
    "nft": "nftables",
    "setpriv": "util-linux",
}
"""The programs that every runtime needs, and the Debian package of each."""
COMFORTABLE_FREE_GIB = 10


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "problem"]
    text: str


def examine(layout: Layout) -> list[Finding]:
    """Check the host. A finding at the level `problem` keeps Roost from running any workspace."""
    os.environ["PATH"] = f"{PATH}:{os.environ.get('PATH', PATH)}"
    cluster = databases.cluster_folder(layout)
    return [
        *_system(),
        _disk(layout),
        _server("PostgreSQL", "DATABASE_URL", databases.postgres_problem, lambda: databases.postgres_programs(cluster)),
        _server("Redis", "REDIS_URL", databases.redis_problem, databases.redis_program),
        *_runtimes(layout),
    ]


def _system() -> Iterator[Finding]:
    if platform.machine() != "x86_64":
        yield Finding("Processor", "problem", f"Roost runs on x86-64, and this is {platform.machine()}.")
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        yield Finding("Programs", "problem", f"Run: apt-get install {' '.join(missing)}")
    else:
        yield Finding("Programs", "ok", "All installed.")
    if controllers := cgroups.missing_controllers():
        advice = "Boot with them enabled, or give the container the host's cgroups."
        yield Finding("Cgroups", "problem", f"These controllers are missing: {', '.join(controllers)}. {advice}")
    else:
        yield Finding("Cgroups", "ok", "Version 2." if cgroups.unified() else "Version 1.")
    if Path("/dev/loop-control").exists():
        yield Finding("Loop devices", "ok", "Available.")
    else:
        yield Finding("Loop devices", "problem", "Run `modprobe loop`, or make the container privileged.")


def _disk(layout: Layout) -> Finding:
    folder = next(path for path in (layout.data_dir, *layout.data_dir.parents) if path.exists())
    free_gib = shutil.disk_usage(folder).free / 2**30
    text = f"{free_gib:.0f} GiB free in {layout.data_dir}."
    if free_gib < COMFORTABLE_FREE_GIB:
        return Finding("Disk", "warning", f"{text} Free {COMFORTABLE_FREE_GIB} GiB, or choose another --data-dir.")
    return Finding("Disk", "ok", text)


def _server(name: str, variable: str, problem_of: Callable[[str], str], find: Callable[[], object]) -> Finding:
    if url := environment.operator(variable):
        if problem := problem_of(url):
            return Finding(name, "problem", f"Cannot reach the server in {variable}: {problem}")
        return Finding(name, "ok", f"The server in {variable} answers.")
    try:
        return Finding(name, "ok", f"Private, from {find()}.")
    except HostError as error:
        return Finding(name, "problem", str(error))


def _runtimes(layout: Layout) -> Iterator[Finding]:
    usable = False
    for name in runtimes.NAMES:
        try:
            found = runtimes.runtime(layout, name).probe()
        except MachineError as error:
            yield Finding(name, "warning", f"Not available. {error}")
            continue
        usable |= found.available
        verdict = f"Isolation: {found.isolation}." if found.available else "Not available."
        yield Finding(name, "ok" if found.available and not found.detail else "warning", f"{verdict} {found.detail}")
    if not usable:
        yield Finding("Runtimes", "problem", "None is available. Mend one of the above.")
