"""User namespaces, whose root is an ordinary id on the host."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machines import linux
from machines.errors import MachineError


@contextmanager
def created(first_id: int, count: int) -> Iterator[int]:
    """Make a user namespace, and yield its descriptor. A child makes it, since a process with threads cannot.

    Its owner is `first_id`. The kernel charges a namespace's inotify instances and watches, pending signals and message
    queues to its owner, so one that root made could use up root's own.
    """
    owner = ["setpriv", f"--reuid={first_id}", "--inh-caps=+sys_admin", "--ambient-caps=+sys_admin"]
    argv = [*owner, "unshare", "--user", "sh", "-c", "echo && read _"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise MachineError("This host does not allow user namespaces. Raise the sysctl user.max_user_namespaces.")
        for ids in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{ids}").write_text(f"0 {first_id} {count}")
        with linux.opened(Path(f"/proc/{holder.pid}/ns/user")) as namespace:
            yield namespace
