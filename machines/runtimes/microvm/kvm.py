"""Whether KVM works. /dev/kvm can open and still not run a guest, so a probe guest has to boot."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from machines import store
from machines.artifacts import cache, system
from machines.layout import Layout
from machines.runtimes.microvm.confinement import Confinement
from machines.runtimes.microvm.hardware import Hardware

DEVICE = Path("/dev/kvm")

_DEADLINE_S = 10
_GREETING = "the-probe-guest-runs"


def obstacle(layout: Layout) -> str:
    """Why this host cannot use KVM, or nothing. A probe's verdict holds until the host boots again."""
    if not DEVICE.exists():
        return "This host has no /dev/kvm. Turn on virtualisation in its firmware, or nested virtualisation above it."
    bundle = cache.root(layout) / system.key() / "kernel"
    if not bundle.exists():
        return "KVM has not been tried yet: `roost up` first has to build the guest kernel."
    deadline_s = float(os.environ.get("ROOST_KVM_DEADLINE_S") or _DEADLINE_S)
    asked = {"boot": Path("/proc/sys/kernel/random/boot_id").read_text().strip(), "deadline_s": deadline_s}
    verdict = cache.root(layout) / "kvm.json"
    with cache.locked(verdict):
        known = store.read_json(verdict)
        if not known or known["asked"] != asked:
            known = {"asked": asked, "obstacle": _probe(layout, bundle, deadline_s)}
            store.write_json(verdict, known)
    return known["obstacle"] and f"{known['obstacle']} Delete {verdict} and restart Roost to try again."


def _probe(layout: Layout, bundle: Path, deadline_s: float) -> str:
    hardware = Hardware.current("kvm", cpu=1, memory_mib=128)
    with ExitStack() as held:
        confinement = Confinement(f"roost-{layout.tag}-probe", 0, held)
        confinement.show_kernel(bundle)
        confinement.show_device(DEVICE, str(DEVICE))
        done = subprocess.run(
            [
                *confinement.prefix(),
                *("timeout", "--signal=KILL", str(deadline_s)),
                *hardware.arguments(),
                *hardware.boot_arguments(f"rdinit=/busybox -- echo {_GREETING}"),
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            pass_fds=confinement.fds,
        )
    if _GREETING in done.stdout.splitlines():
        return ""
    if done.returncode == 1:
        return f"QEMU cannot use /dev/kvm: {done.stderr.strip()[-300:]}."
    return f"/dev/kvm opens, but a probe guest did not boot on it within {deadline_s:g} s (ROOST_KVM_DEADLINE_S)."
