"""Runs a host program on tenant data: unprivileged, with no network, seeing only the files it is given."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from machines import shell

UID = 2**26 - 1
"""Belongs to no account and to no guest."""

_MEMORY_BYTES = 4 * 2**30
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")


def prefix(uid: int, *options: str | Path, group: int | None = None) -> list[str | Path]:
    """The start of a command line that runs the rest in a jail. `options` are further ones for bwrap."""
    view = ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"]
    view += ["--perms", "0755", "--dir", "/etc", "--symlink", "/proc/mounts", "/etc/mtab"]
    for folder in _SYSTEM_FOLDERS:
        view += ["--ro-bind-try", folder, folder]
    return [
        *("bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--new-session"),
        *("--clearenv", "--setenv", "PATH", "/usr/sbin:/usr/bin:/sbin:/bin", *view, *options),
        *("setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={group}" if group else "--clear-groups"),
        *("--inh-caps=-all", "--bounding-set=-all"),
    ]


def run(
    *argv: str | int | Path,
    readable: Mapping[str, Path] | None = None,
    writable: Mapping[str, Path] | None = None,
    env: Mapping[str, str] | None = None,
    network: Path | None = None,
    timeout_s: float = 60,
    ok: Sequence[int] = (0,),
) -> str:
    """Like `shell.run`. The mappings lead from a path in the jail to a file or folder on the host.

    What is `writable` belongs to the jail's user for the duration; what is `readable` must be so to everyone.
    `network` is a namespace to run in, from `machines.network.jobs`.
    """
    view: list[str | Path] = ["--die-with-parent"]
    enter = []
    if network:
        enter, view = ["nsenter", f"--net={network}"], [*view, "--share-net"]
    for name, value in (env or {}).items():
        view += ["--setenv", name, value]
    for inside, path in (readable or {}).items():
        view += ["--ro-bind", path, inside]
    with ExitStack() as undo:
        for inside, path in (writable or {}).items():
            view += ["--bind", path, inside]
            before = path.stat()
            os.chown(path, UID, UID)
            undo.callback(os.chown, path, before.st_uid, before.st_gid)
        return shell.run(
            *enter,
            *prefix(UID, *view),
            *("prlimit", f"--as={_MEMORY_BYTES}", "--core=0", *argv),
            timeout_s=timeout_s,
            ok=ok,
            program=str(argv[0]),
        )
