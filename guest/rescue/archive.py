"""A folder as a tar. What cannot be read is named in a last file, and the rest is still saved."""

import os
import posixpath
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from guest.filesystem.entries import matches
from guest.registry import Refusal
from guest.rescue.ext4 import CHUNK_BYTES, Disk
from guest.rescue.tree import Node, Tree
from guest.users import User

REPORT = "ROOST-UNREADABLE.txt"
_KINDS = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}


class Archive:
    def __init__(self, tree: Tree, user: User, exclude: Sequence[str] = ()) -> None:
        self._tree, self._user, self._exclude = tree, user, exclude
        self._first_names: dict[tuple[Disk, int], str] = {}
        self._problems: list[str] = []

    def pack(self, top: Node, top_name: str = "") -> Iterator[bytes]:
        """Pack a file or folder under a name. With no name, pack only what is in the folder."""
        waiting: list[tuple[str, Callable[[], Node]]] = [(top_name, lambda: top)]
        while waiting:
            name, load = waiting.pop()
            try:
                node = load()
                is_new = (node.disk, node.inode.number) not in self._first_names  # a damaged disk can have a loop
                if name:
                    yield from self._member(name, node)
                if node.is_folder and is_new:
                    node.require(self._user, os.X_OK)
                    for entry, number in reversed(self._tree.names(node, self._user)):
                        if not matches(path := posixpath.join(name, entry), self._exclude):
                            waiting.append((path, partial(self._tree.child, node, entry, number)))
            except OSError as error:
                self._problems.append(f"{name}: {error.strerror}\n")
            except Refusal as error:  # a volume that cannot be had
                self._problems.append(f"{name}: {error}\n")
        if self._problems:
            report, text = tarfile.TarInfo(REPORT), os.fsencode("".join(self._problems))
            report.size = len(text)
            yield report.tobuf() + text + bytes(-len(text) % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _member(self, name: str, node: Node) -> Iterator[bytes]:
        inode, identity = node.inode, (node.disk, node.inode.number)
        if not (kind := _KINDS.get(stat.S_IFMT(inode.mode))):  # a socket, pipe or device
            if not inode.mode:
                self._problems.append(f"{name}: its inode is empty\n")
            return
        if kind == tarfile.REGTYPE:
            node.require(self._user, os.R_OK)
        member = tarfile.TarInfo(name)
        member.type, member.uid, member.gid, member.mtime = kind, inode.uid, inode.gid, inode.modified_at
        member.mode = stat.S_IMODE(inode.mode) & ~(stat.S_ISUID | stat.S_ISGID)  # someone may unpack it as root
        if inode.links > 1 or member.isdir():
            self._first_names.setdefault(identity, name)
        if not member.isdir() and self._first_names.get(identity, name) != name:
            member.type, member.linkname = tarfile.LNKTYPE, self._first_names[identity]
        elif member.issym():
            member.linkname = node.target
        elif member.isreg():
            member.size = inode.size_bytes
        yield member.tobuf()
        left = member.size + -member.size % tarfile.BLOCKSIZE
        try:
            for chunk in node.disk.read(inode) if member.size else ():
                left -= len(chunk)
                yield chunk
        except OSError as error:
            self._problems.append(f"{name}: {error.strerror}, so its end is filled with zeros\n")
        for offset in range(0, left, CHUNK_BYTES):
            yield bytes(min(CHUNK_BYTES, left - offset))
