"""A folder of a disk as a tar. What cannot be read is named in a last file, and the rest is still saved."""

import os
import stat
import tarfile
from collections.abc import Iterator

from guest.rescue.ext4 import CHUNK_BYTES, Disk, Inode

REPORT = "ROOST-UNREADABLE.txt"
_KINDS = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_MAX_LINK_BYTES = 4096


class Archive:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._first_names: dict[int, str] = {}
        self._problems: list[str] = []

    def pack(self, top: Inode, top_name: str) -> Iterator[bytes]:
        waiting = [(top_name, top.number)]
        while waiting:
            name, number = waiting.pop()
            try:
                inode = self._disk.inode(number)
                is_new = number not in self._first_names  # a damaged disk can have a loop of folders
                yield from self._member(name, inode)
                if stat.S_ISDIR(inode.mode) and is_new:
                    below = reversed(self._disk.entries(inode))
                    waiting += [(f"{name}/{os.fsdecode(entry)}", child) for entry, child in below]
            except OSError as error:
                self._problems.append(f"{name}: {error.strerror}\n")
        if self._problems:
            report, text = tarfile.TarInfo(REPORT), os.fsencode("".join(self._problems))
            report.size = len(text)
            yield report.tobuf() + text + bytes(-len(text) % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _member(self, name: str, inode: Inode) -> Iterator[bytes]:
        if not (kind := _KINDS.get(stat.S_IFMT(inode.mode))):  # a socket, pipe or device
            if not inode.mode:
                self._problems.append(f"{name}: its inode is empty\n")
            return
        member = tarfile.TarInfo(name)
        member.type, member.uid, member.gid, member.mtime = kind, inode.uid, inode.gid, inode.modified_at
        member.mode = stat.S_IMODE(inode.mode) & ~(stat.S_ISUID | stat.S_ISGID)  # someone may unpack it as root
        if inode.links > 1 or member.isdir():
            self._first_names.setdefault(inode.number, name)
        if not member.isdir() and self._first_names.get(inode.number, name) != name:
            member.type, member.linkname = tarfile.LNKTYPE, self._first_names[inode.number]
        elif member.issym():
            member.linkname = os.fsdecode(next(self._disk.read(inode), b"")[:_MAX_LINK_BYTES])
        elif member.isreg():
            member.size = inode.size_bytes
        yield member.tobuf()
        left = member.size + -member.size % tarfile.BLOCKSIZE
        try:
            for chunk in self._disk.read(inode) if member.size else ():
                left -= len(chunk)
                yield chunk
        except OSError as error:
            self._problems.append(f"{name}: {error.strerror}, so its end is filled with zeros\n")
        for offset in range(0, left, CHUNK_BYTES):
            yield bytes(min(CHUNK_BYTES, left - offset))
