"""Putting the files of a tar on stdin in their place, as COPY and ADD do."""

import bz2  # noqa: F401 (tarfile would import these three late, when a chroot has hidden them)
import gzip  # noqa: F401
import lzma  # noqa: F401
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from guest import users
from guest.build.packing import ATTRIBUTE, BLOCK_BYTES
from guest.filesystem.archive import WholeMember
from guest.registry import Refusal

Owner = tuple[int, int]


def make_folder(path: str, owner: str) -> None:
    _make_folders(path, _owner(owner))


def add_context(root: str) -> None:
    os.chroot(root)
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|*", tarinfo=WholeMember) as tar:
        _extract(tar, "/", (0, 0), None)


def unpack(target: str, into: bool, owner: str, mode: int | None, extract: bool) -> None:
    """Put the files that `pack` wrote under `target`.

    With `extract`, a file that is itself a tar archive is unpacked.
    """
    ids = _owner(owner)
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|", bufsize=BLOCK_BYTES) as tar:
        for member in _members(tar):
            kind, _, name = member.name.partition("/")
            content = tar.extractfile(member) if member.isreg() else None
            if not name:
                _make_folders(target, ids)
            elif kind == "folder":
                linked = os.path.join(target, member.linkname.removeprefix("folder/"))
                _place(member, os.path.join(target, name), content, linked, ids, mode)
            else:
                path = os.path.join(target, name) if into or os.path.isdir(target) else target
                if not (extract and content):
                    _place(member, path, content, "", ids, mode)
                    continue
                with tempfile.TemporaryFile(dir="/") as held:
                    shutil.copyfileobj(content, held, BLOCK_BYTES)
                    if not _extracted(held, target, ids, mode):
                        held.seek(0)
                        _place(member, path, held, "", ids, mode)


def _extracted(file: IO[bytes], target: str, ids: Owner | None, mode: int | None) -> bool:
    file.seek(0)
    try:
        tar = tarfile.TarFile.open(fileobj=file)
    except (tarfile.TarError, EOFError):
        return False
    with tar:
        if tar.firstmember is None:  # type: ignore[attr-defined]
            return False
        _make_folders(target, ids)
        _extract(tar, target, ids, mode)
    return True


def _extract(tar: tarfile.TarFile, target: str, ids: Owner | None, mode: int | None) -> None:
    for member in _members(tar):
        if ".." in member.name.split("/") or (member.islnk() and ".." in member.linkname.split("/")):
            raise Refusal(
                "EINVAL", f"The entry {member.name[:200]!r} has .. in its path, which leads outside the archive."
            )
        path, linked = (os.path.normpath(f"{target}/{it}").replace("//", "/") for it in (member.name, member.linkname))
        if path != target:
            _place(member, path, tar.extractfile(member) if member.isreg() else None, linked, ids, mode)


def _members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        yield member


def _place(
    member: tarfile.TarInfo, path: str, content: IO[bytes] | None, linked: str, ids: Owner | None, mode: int | None
) -> None:
    if member.ischr() or member.isblk():
        return
    _make_folders(os.path.dirname(path), ids)
    if member.isdir() and os.path.isdir(path):
        if os.path.islink(path):  # such as /lib, which must go on leading to /usr/lib
            return
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)
        if member.isdir():
            os.mkdir(path)
        elif member.issym():
            os.symlink(member.linkname, path)
        elif member.islnk():
            os.link(linked, path, follow_symlinks=False)
            return
        elif content:
            with open(path, "xb") as file:
                shutil.copyfileobj(content, file, BLOCK_BYTES)
        else:
            os.mkfifo(path)
    os.lchown(path, *(ids or (member.uid, member.gid)))
    if not member.issym():
        os.chmod(path, member.mode if mode is None else mode)  # after the owner, whose change clears setuid
        os.utime(path, (member.mtime, member.mtime))
        for name, value in member.pax_headers.items():
            if name.startswith(ATTRIBUTE):
                with suppress(OSError):  # gVisor has none
                    os.setxattr(path, name.removeprefix(ATTRIBUTE), os.fsencode(value))


def _make_folders(path: str, ids: Owner | None) -> None:
    if not os.path.isdir(path):
        path = os.path.realpath(path)
        _make_folders(os.path.dirname(path), ids)
        os.mkdir(path)
        os.chown(path, *(ids or (0, 0)))


def _owner(spec: str) -> Owner | None:
    """Turn a --chown value into a uid and a gid. A lone number stands for both, whereas USER would give it group 0."""
    if not spec:
        return None
    user = users.lookup(spec)
    return user.uid, user.uid if spec.isdecimal() else user.gid
