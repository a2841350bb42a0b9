"""The KVM and cgroup v2 code paths, on any host: QEMU's emulated EPYC can run KVM. Good for correctness, not timing."""

import shutil
import subprocess
from pathlib import Path

import pytest

from machines import artifacts, store
from machines.artifacts import cache, debian, ext4, images, system
from machines.runtimes.microvm.hardware import PROGRAM
from roost.host.programs import CODE
from tests.support import scratch

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]

PACKAGES = (
    *("linux-image-cloud-amd64", "python3", "qemu-system-x86", "runc"),
    *("bubblewrap", "e2fsprogs", "iproute2", "mount", "nftables"),
)
INIT = """#!/bin/sh
mkdir -p /data/store && mount /dev/vdb /data/store && exec sh -ex /data/store/code/start
"""
START = f"""
export PATH=/usr/sbin:/usr/bin:/sbin:/bin ROOST_KVM_DEADLINE_S=300
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
modprobe -a kvm-amd loop tun
mkdir -p /data/cache/{system.key()}
cp -rL /data/store/kernels/current /data/cache/{system.key()}/kernel
cd /data/store/code
python3 outer_guest.py
"""


def build_outer_system(folder):
    tree = folder / "tree"
    debian.bootstrap(tree, "apt", PACKAGES)
    (tree / "start").write_text(INIT)
    (tree / "start").chmod(0o755)
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next(tree.glob(f"boot/{name}-*")), folder / name)
    ext4.pack(tree, folder / "root.img", writable=True)
    shutil.rmtree(tree)


@pytest.fixture
def layout():
    layout = scratch.new_layout()
    yield layout
    store.release(layout)
    scratch.remove(layout)


def pack_store(layout):
    """Whatever is slow under emulation is done here. An image of its own, even where the folder could reflink."""
    layout.data_dir.mkdir()
    image = layout.data_dir / "store.img"
    with image.open("wb") as file:
        file.truncate(8 * 2**30)
    subprocess.run(["mkfs.xfs", "-q", "-m", "reflink=1", image], check=True)
    store.ensure(layout)
    artifacts.ensure(layout, print)
    artifacts.clone_root(layout, images.key_of("base"), 2, layout.store / "grown.img")
    for package in ("guest", "machines"):
        shutil.copytree(CODE / package, layout.store / "code" / package)
    shutil.copy(Path(__file__).with_name("outer_guest.py"), layout.store / "code")
    (layout.store / "code" / "start").write_text(START)
    store.release(layout)
    return image


def test_guests_boot_suspend_and_resume_on_kvm_and_cgroup_v2(layout):
    outer = cache.made_once(cache.root(layout) / f"outer-{cache.digest(PACKAGES, INIT)}", build_outer_system)
    disk, console = pack_store(layout), layout.data_dir / "console.log"
    subprocess.run(
        [
            *(PROGRAM, "-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{console}"),
            *("-machine", "q35", "-accel", "tcg", "-cpu", "EPYC,+svm,+npt", "-m", "2G"),
            *("-kernel", outer / "vmlinuz", "-initrd", outer / "initrd.img"),
            *("-append", "console=ttyS0 quiet panic=-1 mitigations=off root=/dev/vda rw init=/start"),
            *("-drive", f"file={outer}/root.img,format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        ],
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=1800,
    )
    said = console.read_text(errors="replace")
    assert "passed: kvm" in said and "passed: container" in said, said[-8000:]
