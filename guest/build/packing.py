"""Writing files to stdout as a tar, with their owners as numbers."""

import hashlib
import os
import stat
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from guest import boot, workspace
from guest.build import patterns
from guest.filesystem import system_files
from guest.registry import Refusal

BLOCK_BYTES = 256 * 1024
ATTRIBUTE = "SCHILY.xattr."

_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def pack(root: str, sources: list[str]) -> dict[str, Any]:
    """Write the sources of a COPY to stdout as a tar.

    A file is named `file/NAME`, and what is in a folder `folder/PATH`.
    """
    from_context = root != "/"
    os.chroot(root)  # so that no link and no `..` leads out
    os.chdir("/")
    ignored, count = patterns.Ignored(system_files.read("/.dockerignore") if from_context else b""), 0
    with _writing(hashed=True, keep_owners=not from_context) as writer:
        for source in sources:
            found = patterns.matches(source)
            kept = [path for path in found if path not in ignored or any(_walk(path, ignored, from_context))]
            if not kept and (len(sources) == 1 or not set(source) & set("*?[")):
                where = "the build's context" if from_context else "the stage that it copies from"
                raise Refusal("ENOENT", f"{source} is {'left out by .dockerignore' if found else f'not in {where}'}.")
            for path in kept:
                count += 1
                if os.path.isdir(path):
                    writer.add(os.path.realpath(path), "folder")
                    for each in _walk(path, ignored, from_context):
                        writer.add(each, f"folder/{os.path.relpath(each, path)}")
                else:
                    writer.add(os.path.realpath(path), f"file/{os.path.basename(path)}")
    return {"digest": writer.digest.hexdigest(), "matches": count}


def export() -> None:
    with _writing(hashed=False, keep_owners=True) as writer:
        for path in _walk("/", patterns.Ignored(), False):
            writer.add(path, path[1:])


def _walk(folder: str, ignored: patterns.Ignored, from_context: bool) -> Iterator[str]:
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        path = os.path.join(folder, name)
        if not from_context and _is_ours(path):
            continue
        wanted = path not in ignored
        if wanted:
            yield path
        is_mount = not from_context and path in boot.SYSTEM_FOLDERS
        if (wanted or ignored.has_exceptions) and not is_mount and not os.path.islink(path):
            yield from _walk(path, ignored, from_context)


def _is_ours(path: str) -> bool:
    if path.endswith("/sudo") and os.path.islink(path):
        return os.readlink(path).startswith(f"{workspace.TOOLS}/")
    return path in (workspace.TOOLS, "/lost+found")


class _Writer:
    def __init__(self, tar: Any, hashed: bool, keep_owners: bool) -> None:
        self._tar, self._hashed, self._keep_owners = tar, hashed, keep_owners
        self._linked: dict[tuple[int, int], str] = {}
        self.digest = hashlib.sha256()

    def add(self, path: str, name: str) -> None:
        status, member = os.lstat(path), tarfile.TarInfo(name)
        if stat.S_IFMT(status.st_mode) not in _TYPES:  # devices and sockets
            return
        member.type, member.mode = _TYPES[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
        member.mtime = int(status.st_mtime)
        if self._keep_owners:
            member.uid, member.gid = status.st_uid, status.st_gid
        if member.issym():
            member.linkname = os.readlink(path)
        elif member.isreg():
            shares = status.st_nlink > 1 and not name.startswith("file/")
            first = self._linked.setdefault((status.st_dev, status.st_ino), name) if shares else name
            if first == name:
                member.size, member.pax_headers = status.st_size, _attributes(path)
            else:
                member.type, member.linkname = tarfile.LNKTYPE, first
        with open(path, "rb") if member.size else nullcontext() as content:
            if self._hashed:
                facts = (name, member.type, member.mode, member.uid, member.gid, member.linkname, member.pax_headers)
                body = hashlib.file_digest(content, "sha256").digest() if content else b""
                self.digest.update(ascii((facts, body)).encode())
                if content:
                    content.seek(0)
            self._tar.addfile(member, content)
        self._tar.members.clear()


def _attributes(path: str) -> dict[str, str]:
    with suppress(OSError):
        names = (name for name in os.listxattr(path) if name.startswith(("user.", "security.capability")))
        return {ATTRIBUTE + name: os.fsdecode(os.getxattr(path, name)) for name in names}
    return {}


@contextmanager
def _writing(*, hashed: bool, keep_owners: bool) -> Iterator[_Writer]:
    with open(sys.stdout.fileno(), "wb", BLOCK_BYTES, closefd=False) as output:
        tar: Any = tarfile.TarFile.open(fileobj=output, mode="w|", bufsize=BLOCK_BYTES)
        tar.copybufsize = BLOCK_BYTES
        yield _Writer(tar, hashed, keep_owners)
        tar.close()
