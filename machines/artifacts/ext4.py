"""Turning a tree into a disk."""

from pathlib import Path

from machines import shell

_SLACK_MIB = 64
_INODES_PER_MIB = 64


def pack(tree: Path, disk: Path, *, writable: bool) -> None:
    """Write a tree that Roost built to a new disk. A tenant's tree goes through `command` in a jail."""
    used_mib = int(shell.run("du", "--summarize", "--block-size=1M", tree).split()[0])
    shell.run(*command(tree, disk, used_mib, writable=writable), timeout_s=900)


def command(tree: Path, disk: Path, used_mib: int, *, writable: bool, files: int = 0) -> list[str | int | Path]:
    size_mib = used_mib * 5 // 4 + _SLACK_MIB
    # Left alone, mke2fs would tune a small disk for staying small, but root disks grow to many times this size.
    journal = ("-J", "size=32") if writable else ("-O", "^has_journal")
    inodes = max(size_mib * _INODES_PER_MIB, files * 5 // 4)
    return [
        *("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-I", "256", "-N", inodes, "-m", "0", *journal),
        *("-E", "lazy_itable_init=1,lazy_journal_init=1", "-d", tree, disk, f"{size_mib}M"),
    ]
