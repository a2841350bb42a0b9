"""What only the microVM has: its jail, templates and memory images. ../runtimes holds what all runtimes share."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from machines import disks, store
from machines.cgroups import MIB, Cgroup
from machines.errors import GuestError
from machines.runtimes.base import Mount, Status
from machines.runtimes.microvm import kvm, memory, record, templates
from tests.guest.conftest import running


@pytest.fixture(scope="module")
def vm(host):
    with running(host, "microvm") as guest:
        yield guest


@pytest.fixture
def folder(vm):
    return vm.layout.machine(vm.machine_id)


def qemu_of(vm):
    processes = (Path(f"/proc/{pid}") for pid in Cgroup(vm.layout, vm.machine_id).pids())
    return next(process for process in processes if (process / "comm").read_text().startswith("qemu"))


def template_of(vm):
    return templates.Template(vm.layout, record.Guest.read(vm.layout.machine(vm.machine_id)).hardware)


def test_qemu_is_unprivileged_and_sees_nothing_of_the_host(vm):
    process = qemu_of(vm)
    status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
    assert set(status["Uid"].split()) == {str(2**25 + vm.spec.slot)}
    assert (int(status["CapEff"], 16), int(status["CapBnd"], 16)) == (0, 0)
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["Seccomp_filters"]) >= 2  # the jail's, and QEMU's own
    for namespace in ("mnt", "net", "pid", "ipc"):
        assert (process / "ns" / namespace).readlink() != Path(f"/proc/self/ns/{namespace}").readlink()
    assert not {"var", "home", "root", "run", "sys"} & {entry.name for entry in (process / "root").iterdir()}
    assert b"ROOST" not in (process / "environ").read_bytes()


def test_the_guest_has_the_size_that_was_asked_for(vm):
    assert vm.output("nproc") == "1"
    assert 180 < int(vm.output("free -m | awk '/Mem/ {print $2}'")) <= 256
    assert 1.8 * 1024 < int(vm.output("df -m --output=size / | tail -1")) <= 2 * 1024
    assert vm.runtime.usage(vm.machine_id).memory_bytes > 0


def test_the_host_may_not_merge_its_memory_with_another_guests(vm):
    flags = re.findall(r" /memory\b.*?VmFlags:([^\n]*)", (qemu_of(vm) / "smaps").read_text(), re.DOTALL)
    assert flags and not any("mg" in each.split() for each in flags)


def test_the_isolation_is_named_with_what_stands_in_the_way_of_kvm(vm):
    found, obstacle = vm.runtime.probe(), kvm.obstacle(vm.layout)
    assert found.isolation == ("emulated" if obstacle else "kvm")
    assert obstacle in found.detail
    assert (b"-accel\0kvm" in (qemu_of(vm) / "cmdline").read_bytes()) == (found.isolation == "kvm")


def test_a_device_that_opens_but_runs_no_guest_is_not_kvm(host, tmp_path, monkeypatch):
    bundle = kvm.cache.root(host) / kvm.system.key()
    (tmp_path / bundle.name).symlink_to(bundle)
    monkeypatch.setenv("ROOST_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kvm, "DEVICE", Path("/dev/full"))
    assert "QEMU cannot use /dev/kvm" in kvm.obstacle(host)
    monkeypatch.setattr(kvm, "_probe", None)  # the verdict is kept
    assert "QEMU cannot use /dev/kvm" in kvm.obstacle(host)


def test_guests_share_their_templates_memory_and_outlive_it(vm, folder):
    template = template_of(vm)
    with running(vm.layout, "microvm") as other:
        assert (vm.layout.machine(other.machine_id) / memory.IMAGE).samefile(template.folder / memory.IMAGE)
        kept = template.folder.rename(template.folder.with_name(".aside"))
        try:
            other.output("echo mine >/dev/shm/note")
            other.suspend()
            other.start()
            assert other.output("cat /dev/shm/note") == "mine"
            assert vm.run("cat /dev/shm/note")["exit_code"] == 1
        finally:
            kept.rename(template.folder)


def test_a_suspend_ends_qemu_and_stores_only_the_memory_in_use(vm, folder):
    digest = vm.output("head -c 8M /dev/urandom | tee /dev/shm/noise | md5sum")
    vm.suspend()
    assert vm.runtime.status(vm.machine_id) == Status.SAVED
    assert not Cgroup(vm.layout, vm.machine_id).pids()
    assert (folder / memory.IMAGE).stat().st_blocks * 512 < 240 * MIB
    vm.start()
    assert vm.output("md5sum </dev/shm/noise; rm /dev/shm/noise") == digest


def flip_last_byte(folder):
    with (folder / memory.IMAGE).open("r+b") as image:
        image.seek(-1, os.SEEK_END)
        byte = image.read(1)
        image.seek(-1, os.SEEK_END)
        image.write(bytes([byte[0] ^ 1]))


def change_processor(folder):
    guest = record.Guest.read(folder)
    guest.hardware = replace(guest.hardware, host_cpu="another")
    guest.write(folder)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (flip_last_byte, "damaged"),
        (change_processor, "another processor"),
        (lambda folder: disks.grow(folder / record.ROOT_DISK, 3), "The disk at / has changed"),
    ],
)
def test_memory_that_does_not_fit_is_dropped_with_the_reason(vm, folder, damage, reason):
    vm.output(f"echo {reason} >note")
    vm.suspend()
    damage(folder)
    started = vm.runtime.start(vm.spec)
    vm.setup()
    assert started.booted and reason in started.memory_lost
    assert vm.output("cat note") == reason


def test_a_volume_is_plugged_grown_and_unplugged_while_the_guest_runs(vm):
    mount, file = Mount("live", "/data"), vm.layout.volume("live")
    disks.create_volume(file, 1)
    attached = replace(vm.spec, mounts=(mount,))
    vm.runtime.apply_mounts(attached)
    holder = vm.output("echo kept >/data/note; cd /data; sleep 600 >/dev/null 2>&1 & echo $!")
    vm.runtime.grow_mounted(attached, mount, 2)
    assert int(vm.output("df -m --output=size /data | tail -1")) > 1800
    with pytest.raises(GuestError, match="is busy"):
        vm.runtime.apply_mounts(vm.spec)
    vm.output(f"kill {holder}; while [ -e /proc/{holder}/cwd ]; do sleep 0.1; done")
    vm.runtime.apply_mounts(vm.spec)
    assert vm.output("ls /data") == ""
    vm.runtime.apply_mounts(replace(vm.spec, mounts=(Mount("live", "/mnt", read_only=True),)))
    assert vm.output("cat /mnt/note; touch /mnt/x 2>&1 | grep -o Read-only") == "kept\nRead-only"
    vm.runtime.apply_mounts(vm.spec)
    store.remove(file)


@pytest.mark.slow
def test_a_damaged_template_is_made_again_and_old_ones_are_evicted(vm):
    template = template_of(vm)
    old = [template.folder.with_name(f"old-{number}") for number in range(templates.KEPT)]
    for number, folder in enumerate(old):
        folder.mkdir()
        os.utime(folder, (number, number))
    (template.folder / "template.json").write_text("{")
    with running(vm.layout, "microvm") as other:
        assert other.output("echo up") == "up"
    assert len(list(template.folder.parent.iterdir())) == templates.KEPT
    assert not old[0].exists() and old[-1].exists()


def test_a_shared_image_has_one_device_even_when_its_first_user_is_gone(host):
    first, second = (host.store / name / memory.IMAGE for name in ("first", "second"))
    for image in (first, second):
        image.parent.mkdir()
    memory.create_blank(first, MIB)
    second.hardlink_to(first)
    lock = host.store / memory.SHARING_LOCK
    with memory.shared(first, lock) as device:
        store.remove(first.parent)
        with memory.shared(second, lock) as again:
            assert again == device
    store.remove(second.parent)
