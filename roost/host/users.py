"""The system accounts that Roost's processes run as."""

import fcntl
import grp
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from roost.host.errors import HostError

GROUP = "roost"
"""Its members reach the relay and the guests' streams."""
DATABASE_GROUP = "roost-db"
"""Its members reach the sockets of the private PostgreSQL and Redis."""


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...]
    """The first is the primary one."""

    @property
    def uid(self) -> int:
        return pwd.getpwnam(self.name).pw_uid

    @property
    def gids(self) -> list[int]:
        return [grp.getgrnam(group).gr_gid for group in self.groups]


ROOT = User("root", (GROUP,))
WEB = User("roost-web", (GROUP, DATABASE_GROUP))
RELAY = User("roost-relay", (GROUP,))
EGRESS = User("roost-egress", (GROUP,))
PEER_GATEWAY = User("roost-door", (DATABASE_GROUP, GROUP))
DATABASE = User("roost-db", (DATABASE_GROUP,))


def ensure() -> None:
    """Add the accounts that are missing. None has a password, a home or a shell."""
    with Path("/run/roost-users.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two installations may start at once
        for group in {GROUP, DATABASE_GROUP} - {entry.gr_name for entry in grp.getgrall()}:
            _add("groupadd", group)
        present = {entry.pw_name for entry in pwd.getpwall()}
        for user in (WEB, RELAY, EGRESS, PEER_GATEWAY, DATABASE):
            if user.name not in present:
                _add("useradd", f"--gid={user.groups[0]}", "--home-dir=/nonexistent", "--shell=/bin/false", user.name)


def _add(program: str, *arguments: str) -> None:
    done = subprocess.run([f"/usr/sbin/{program}", "--system", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise HostError(f"Cannot add the system account {arguments[-1]}: {done.stderr.strip()}")


def folder(path: Path, owner: User, mode: int) -> Path:
    """Make a folder that belongs to `owner` and its primary group."""
    path.mkdir(mode=0o700, exist_ok=True)
    shutil.chown(path, owner.uid, owner.gids[0])
    path.chmod(mode)
    return path
