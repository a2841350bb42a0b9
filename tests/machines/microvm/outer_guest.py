"""Runs as the only job of an emulated machine that has a working /dev/kvm and pure cgroup v2.

That machine has nothing but Python's standard library and a store, so this is a script and not a pytest module.
"""

import asyncio
import threading
import time
from pathlib import Path

from machines import cgroups, disks, runtimes
from machines.artifacts import images
from machines.layout import Layout
from machines.relay.client import Agent
from machines.relay.server import Relay
from machines.runtimes.base import Mount, Spec, Status
from machines.waiting import wait_until

LAYOUT = Layout(Path("/data"))
COUNTER = "setsid sh -c 'while :; do sleep 1; done' >/dev/null 2>&1 & echo $! >/tmp/pid"


def start(runtime, spec):
    started = runtime.start(spec)
    Agent(LAYOUT, spec.id).call_blocking("setup", {"time": time.time(), "id": spec.id, "memory_mib": spec.memory_mib})
    return started


def run(spec, command):
    return Agent(LAYOUT, spec.id).call_blocking("commands.run", {"command": command}, timeout_s=300)


def output(spec, command):
    result = run(spec, command)
    assert result["exit_code"] == 0, result
    return result["stdout"].decode().strip()


def round_trip(name, slot, isolation, suspended):
    runtime = runtimes.runtime(LAYOUT, name)
    found = runtime.probe()
    assert (found.available, found.isolation) == (True, isolation), found
    disks.create_volume(LAYOUT.volume(name), 1)
    spec = Spec(name, slot, images.key_of("base"), memory_mib=256, disk_gib=2, mounts=(Mount(name, "/data"),))
    runtime.create(spec)
    assert start(runtime, spec).booted
    output(spec, f"echo root >/etc/note; echo volume >/data/note; {COUNTER}")
    group = cgroups.Cgroup(LAYOUT, spec.id)
    assert (group.folder("cpu") / "cpu.max").read_text().split() == ["100000", "100000"]
    assert 256 < int((group.folder("memory") / "memory.max").read_text()) / cgroups.MIB < 512
    if name == "microvm":
        held = [fd.readlink().name for pid in group.pids() for fd in Path(f"/proc/{pid}/fd").iterdir()]
        assert "anon_inode:kvm-vm" in held, held
    else:
        assert run(spec, "tail /dev/zero")["reason"] == "oom"
    for _ in range(2):  # the second image is made from the first
        Agent(LAYOUT, spec.id).call_blocking("quiesce")
        assert runtime.suspend(spec) == suspended
        assert bool(group.pids()) == (suspended == Status.RESIDENT)
        resumed = start(runtime, spec)
        assert not resumed.booted, resumed
        assert output(spec, "kill -0 $(cat /tmp/pid) && cat /etc/note /data/note") == "root\nvolume"
    runtime.stop(spec)
    runtime.destroy(spec.id)
    assert not group.folder("pids").exists()
    print(f"passed: {isolation}", flush=True)


if __name__ == "__main__":
    assert cgroups.unified()
    LAYOUT.relay_socket.parent.mkdir(parents=True)
    (LAYOUT.sockets / "guests").mkdir()
    threading.Thread(target=lambda: asyncio.run(Relay(LAYOUT).serve()), daemon=True).start()
    wait_until(LAYOUT.relay_socket.exists, 120, "The relay did not start.")
    round_trip("microvm", 1, "kvm", Status.SAVED)
    round_trip("container", 2, "container", Status.RESIDENT)
