"""Debian trees, fetched and verified by mmdebstrap."""

import os
from collections.abc import Iterable
from pathlib import Path

from machines import shell

SUITE = "bookworm"
# Named outright because apt on an Ubuntu host does not trust Debian's keys by default.
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_TIMEOUT_S = 3600


def bootstrap(tree: Path, variant: str, packages: Iterable[str], *options: str) -> None:
    mirror = os.environ.get("ROOST_DEBIAN_MIRROR")
    shell.run(
        # A private mount namespace, so that an interrupted build leaves no /proc or /dev mounted in the tree.
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--format=directory", "--architectures=amd64"),
        f"--variant={variant}",
        f"--keyring={KEYRING}",
        f"--include={','.join(packages)}",
        *options,
        SUITE,
        tree,
        *([mirror] if mirror else []),
        timeout_s=_TIMEOUT_S,
    )


def run_from(libraries: Path, program: Path, *arguments: str | Path) -> str:
    """Run one of Debian's programs on Debian's own libraries, whatever the host's distribution."""
    return shell.run(
        libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, program, *arguments, timeout_s=600
    )
