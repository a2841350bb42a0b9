"""Disks are checked and grown by unprivileged programs, and a failure leaves them as they were."""

import hashlib
import os
import secrets

import pytest

from machines import disks, jail, loop, shell
from machines.errors import MachineError

MIB = 2**20


@pytest.fixture
def disk(host, tmp_path):
    """64 MiB, with the file /note."""
    path = host.volume(secrets.token_hex(4))
    disks.create(path, 64 * MIB)
    (tmp_path / "note").write_text("kept")
    shell.run("debugfs", "-w", "-R", f"write {tmp_path / 'note'} note", path)
    yield path
    path.unlink()


def test_a_grown_disk_keeps_its_files_and_stays_sparse(disk):
    disks.grow(disk, 2)

    assert shell.run("debugfs", "-R", "cat note", disk) == "kept"
    assert f"/{2 * disks.GIB // 4096} blocks" in shell.run("e2fsck", "-fn", disk)
    assert disk.stat().st_blocks * 512 < 32 * MIB
    assert (disk.stat().st_uid, disk.stat().st_mode & 0o777) == (0, 0o600)


def test_a_disk_that_cannot_be_grown_is_left_as_it_was(disk):
    disk.write_bytes(b"no file system" * MIB)
    before = hashlib.sha256(disk.read_bytes()).digest()

    with pytest.raises(MachineError, match="e2fsck failed"):
        disks.grow(disk, 1)

    assert hashlib.sha256(disk.read_bytes()).digest() == before
    assert not list(disk.parent.glob(".*"))


def test_a_disk_has_one_writer_or_many_readers(disk):
    def assert_refused(read_only):
        with pytest.raises(MachineError, match="still mounted"), loop.locked(disk, read_only=read_only, timeout_s=0):
            pass

    with loop.attached(disk, read_only=True), loop.attached(disk, read_only=True):
        assert_refused(read_only=False)
    with loop.attached(disk):
        assert_refused(read_only=True)


def test_the_jail_has_no_privilege_no_network_and_only_the_files_it_is_given(host, disk):
    def jailed(script):
        return jail.run("sh", "-c", script, writable={"/disk": disk}).split()

    assert jailed("id -u; id -G") == [str(jail.UID)] * 2
    assert set(jailed("grep ^Cap /proc/self/status | cut -f2")) == {"0" * 16}
    assert jailed("tail -n +3 /proc/net/dev | cut -d: -f1") == ["lo"]
    assert set(jailed("ls /")) <= {"bin", "dev", "disk", "etc", "lib", "lib64", "proc", "sbin", "tmp", "usr"}
    assert jailed("test -w /disk && ! test -w /usr && echo confined") == ["confined"]
    assert disk.stat().st_uid == os.getuid()
