"""Runs a host program on tenant data: unprivileged, with no network, seeing only the files it is given."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from machines import shell, userns

UID = 2**26 - 1
"""Belongs to no account and to no guest."""

_FIRST_OWNER, _OWNERS = 2**31, 2**31 - 2**16
"""The host's ids for the owners of an image's files. They lie above those of every guest."""
_MEMORY_BYTES = 4 * 2**30
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")


def prefix(uid: int, *options: str | Path, group: int | None = None) -> list[str | Path]:
    """The start of a command line that runs the rest in a jail. `options` are further ones for bwrap."""
    return [
        *_bwrap(*options),
        *("setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={group}" if group else "--clear-groups"),
        *("--inh-caps=-all", "--bounding-set=-all"),
    ]


def _bwrap(*options: str | Path) -> list[str | Path]:
    view = ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"]
    view += ["--perms", "0755", "--dir", "/etc", "--symlink", "/proc/mounts", "/etc/mtab"]
    for folder in _SYSTEM_FOLDERS:
        view += ["--ro-bind-try", folder, folder]
    return [
        *("bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--new-session"),
        *("--clearenv", "--setenv", "PATH", "/usr/sbin:/usr/bin:/sbin:/bin", *view, *options),
    ]


def read_only(path: Path, inside: str) -> list[str | Path]:
    """The options for `prefix` that show `path` at `inside`.

    They make its parent too, which bwrap would make for root alone.
    """
    return ["--dir", Path(inside).parent, "--ro-bind", path, inside]


def run(
    *argv: str | int | Path,
    readable: Mapping[str, Path] | None = None,
    writable: Mapping[str, Path] | None = None,
    env: Mapping[str, str] | None = None,
    network: Path | None = None,
    timeout_s: float = 60,
    ok: Sequence[int] = (0,),
    with_owners: bool = False,
    max_file_bytes: int | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> str:
    """Run a program in a jail, as `shell.run` does outside.

    The mappings lead from a path in the jail to a file or folder on the host. What is `writable` belongs to the jail's
    user for the duration; what is `readable` must be so to everyone. `network` is a namespace to run in, from
    `machines.network.jobs`. `with_owners` makes the program root of a user namespace, where it can give its own files
    to any owner. On the host it is still nobody.
    """
    view: list[str | Path] = ["--die-with-parent"]
    enter = []
    if network:
        enter, view = ["nsenter", f"--net={network}"], [*view, "--share-net"]
    for name, value in (env or {}).items():
        view += ["--setenv", name, value]
    for inside, path in (readable or {}).items():
        view += read_only(path, inside)
    with ExitStack() as undo:
        for inside, path in (writable or {}).items():
            view += ["--bind", path, inside]
            before = path.stat()
            os.chown(path, *[_FIRST_OWNER if with_owners else UID] * 2)
            undo.callback(os.chown, path, before.st_uid, before.st_gid)
        passed = [undo.enter_context(userns.created(_FIRST_OWNER, _OWNERS))] if with_owners else []
        return shell.run(
            *enter,
            *([*_bwrap(*view), "nsenter", f"--user=/proc/self/fd/{passed[0]}"] if passed else prefix(UID, *view)),
            *("prlimit", f"--as={_MEMORY_BYTES}", f"--fsize={max_file_bytes or 'unlimited'}", "--core=0", *argv),
            pass_fds=passed,
            meanwhile=meanwhile,
            timeout_s=timeout_s,
            ok=ok,
            program=str(argv[0]),
        )
