"""A workspace's disks as one tree of paths, as its guest would see them. Every method may raise OSError or Refusal."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from guest.registry import Refusal
from guest.rescue.ext4 import ROOT, Disk, Inode
from guest.users import User

SUPERUSER = User("root", 0, 0, (), "/root", "")
_MAX_LINKS = 40
_MAX_LINK_BYTES = 4096


class Node(NamedTuple):
    path: str
    """With no link in it."""
    disk: Disk
    inode: Inode

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.inode.mode)

    @property
    def target(self) -> str:
        """What a link leads to."""
        return os.fsdecode(next(self.disk.read(self.inode), b"")[:_MAX_LINK_BYTES])

    @property
    def status(self) -> os.stat_result:
        inode = self.inode
        times = (inode.accessed_at, inode.modified_at, inode.changed_at)
        return os.stat_result(
            (inode.mode, inode.number, 0, inode.links, inode.uid, inode.gid, inode.size_bytes, *times)
        )

    def require(self, user: User, right: int) -> None:
        """Raise unless the mode gives the user `os.R_OK` or `os.X_OK`."""
        shift = 6 if user.uid == self.inode.uid else 3 if self.inode.gid in user.groups else 0
        if user.uid and not self.inode.mode >> shift & right:
            raise failure(errno.EACCES, self.path)


def failure(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Tree:
    def __init__(self, mount_points: Iterable[str], open_disk: Callable[[str], Disk]) -> None:
        """`open_disk` gets a mount point, once a path leads there."""
        self._open_disk = open_disk
        self._mounts = {"/": "/"}
        for point in sorted(set(mount_points) - {"/"}):
            with suppress(OSError, Refusal):  # the guest has not made the folder yet, or the root disk is damaged
                self._mounts[self.find(point, SUPERUSER).path] = point
            self._mounts[point] = point

    def find(self, path: str, user: User, *, follow: bool = True) -> Node:
        """Look up an absolute path. Links are followed, the last one only with `follow`."""
        start = max((point for point in self._mounts if PurePosixPath(path).is_relative_to(point)), key=len)
        node, waiting, links = self._top(start), path.removeprefix(start).split("/")[::-1], 0
        while waiting:
            if (name := waiting.pop()) in ("", "."):
                continue
            if not node.is_folder:
                raise failure(errno.ENOTDIR, path)
            node.require(user, os.X_OK)
            try:
                found = self.find(posixpath.dirname(node.path), user) if name == ".." else self.child(node, name)
            except FileNotFoundError:
                raise failure(errno.ENOENT, path) from None
            if not (stat.S_ISLNK(found.inode.mode) and (follow or waiting)):
                node = found
            elif (links := links + 1) > _MAX_LINKS:
                raise failure(errno.ELOOP, path)
            else:
                waiting += found.target.split("/")[::-1]
                node = self._top("/") if found.target.startswith("/") else node
        return node

    def child(self, folder: Node, name: str, number: int = 0) -> Node:
        """`number` is that of its inode, if the caller has it from `names`."""
        if (path := posixpath.join(folder.path, name)) in self._mounts:
            return self._top(path)
        disk = folder.disk
        return Node(path, disk, disk.inode(number or disk.lookup(folder.inode, os.fsencode(name))))

    def names(self, folder: Node, user: User) -> list[tuple[str, int]]:
        """List the names in a folder, each with the number of its inode."""
        if not folder.is_folder:
            raise failure(errno.ENOTDIR, folder.path)
        folder.require(user, os.R_OK)
        return [(os.fsdecode(name), number) for name, number in folder.disk.entries(folder.inode)]

    def _top(self, path: str) -> Node:
        disk = self._open_disk(self._mounts[path])
        return Node(path, disk, disk.inode(ROOT))
