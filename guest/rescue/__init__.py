"""Reads the files of disks that no guest runs on. It runs in a jail on the host, and answers as an agent does."""

import os

_FEATURES_OFFSET, _NEEDS_RECOVERY = 1024 + 0x60, 0x4  # s_feature_incompat in the superblock


def needs_recovery(path: str | os.PathLike[str]) -> bool:
    """Whether an ext4 disk's last writes are only in its journal, as after a crash."""
    with open(path, "rb") as disk:
        return bool(os.pread(disk.fileno(), 1, _FEATURES_OFFSET)[0] & _NEEDS_RECOVERY)
