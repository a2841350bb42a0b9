"""Turning a tree that Roost built into a disk."""

from pathlib import Path

from machines import shell

_SLACK_MIB = 64


def pack(tree: Path, disk: Path, *, writable: bool) -> None:
    used_mib = int(shell.run("du", "--summarize", "--block-size=1M", tree).split()[0])
    # Left alone, mke2fs would tune a small disk for staying small, but root disks grow to many times this size.
    journal = ("-J", "size=32") if writable else ("-O", "^has_journal")
    shell.run(
        *("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "16384", "-m", "0", *journal),
        *("-E", "lazy_itable_init=1,lazy_journal_init=1", "-d", tree, disk, f"{used_mib * 5 // 4 + _SLACK_MIB}M"),
        timeout_s=900,
    )
