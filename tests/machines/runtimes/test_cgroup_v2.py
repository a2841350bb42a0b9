"""Control groups on a pure v2 host, whatever this one has: the module runs inside a microVM."""

import pytest

from roost.host.programs import CODE

MODULES = (
    *(f"machines/{name}" for name in ("__init__", "cgroups", "errors", "layout", "linux", "waiting")),
    *(f"machines/runtimes/{name}" for name in ("__init__", "base", "table")),
    *("guest/__init__", "guest/traits"),
)
EXERCISE = """
import os, subprocess
from pathlib import Path
from machines import cgroups
from machines.layout import Layout

def inside(*argv):
    return subprocess.Popen(argv, preexec_fn=lambda: group.add(os.getpid()), stderr=subprocess.DEVNULL)

layout = Layout(Path("/"))
layout.sockets.mkdir(parents=True)
group, disk = cgroups.Cgroup(layout, "test"), os.stat("/").st_dev
group.create(cgroups.Limits(cpu=1, memory_mib=32, max_processes=8))
group.limit_io(disk, 50)
folder = group.folder("cpu")
print(cgroups.unified(), (folder / "cpu.max").read_text().split(), (folder / "io.max").read_text().split()[1:3])

sleeper = inside("sleep", "600")
print("memory hog", inside("dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1").wait(), sleeper.poll())
inside("sh", "-c", "for i in $(seq 20); do sleep 600 >/dev/null & done").wait()
print("processes", len(group.pids()) + 1, group.usage().cpu_seconds > 0)
parent = cgroups.parent_folder(layout, "memory")
(parent / "memory.max").write_text("64M")
limited = 32 << 20 < cgroups.available_bytes(layout, 2**40) < 64 << 20
print("parent", (parent / "cpu.weight").read_text().strip(), limited, cgroups.machine_ids(layout))
print("held", group.devices() == [disk], group.memory().held_bytes > 0, group.hold(), group.release_hold())
group.freeze()
print("frozen", group.is_frozen())
group.remove()
print("removed", sleeper.wait(), folder.exists())
"""


@pytest.mark.parametrize("runtime", ["microvm"])
def test_limits_freezing_and_removal(new_box):
    box = new_box()
    for module in MODULES:
        box.write(f"{module}.py", (CODE / f"{module}.py").read_bytes())

    assert box.sh(["python3", "-c", EXERCISE], user="root").splitlines() == [
        f"True ['100000', '100000'] ['rbps={50 << 20}', 'wbps={50 << 20}']",
        "memory hog -9 None",
        "processes 8 True",
        "parent 50 True {'test'}",
        "held True True True True",
        "frozen True",
        "removed -9 False",
    ]
