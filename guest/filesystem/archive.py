"""Folders as tar streams, by default on stdin and stdout. `roost cp` uses this on its side too."""

import contextlib
import errno
import gzip
import os
import shutil
import sys
import tarfile
import zlib
from typing import IO, Any

from guest.filesystem import drafts, durable, entries

BLOCK_BYTES = 256 * 1024


def pack(path: str, exclude: list[str], compress: bool, sink: IO[bytes] | None = None) -> dict[str, Any]:
    sink = sink or sys.stdout.buffer
    os.scandir(path).close()  # refuse before the first byte
    names = entries.Names()
    with contextlib.ExitStack() as stack:
        output: Any = sink
        if compress:
            output = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=output))
        tar: Any = stack.enter_context(tarfile.TarFile.open(fileobj=output, mode="w|", bufsize=BLOCK_BYTES))
        tar.copybufsize = BLOCK_BYTES
        for relative in entries.walk(path, exclude=exclude, strict=True):
            with contextlib.suppress(FileNotFoundError):
                _add(tar, os.path.join(path, relative), relative, names)
            tar.members.clear()
    sink.flush()
    return {}


def _add(tar: tarfile.TarFile, path: str, name: str, names: entries.Names) -> None:
    member = tar.gettarinfo(path, name)
    if member is None or member.isdev():  # sockets, pipes and devices
        return
    member.uname, member.gname = names.users.get(member.uid, ""), names.groups.get(member.gid, "")
    member.mtime = int(member.mtime)
    with open(path, "rb") if member.isreg() else contextlib.nullcontext() as content:
        tar.addfile(member, content)


class WholeMember(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        """Read the next header, and raise if it is cut or damaged. Python would take that for the archive's end."""
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


def unpack(path: str, source: IO[bytes] | None = None) -> dict[str, Any]:
    """Extract a tar into a folder. Each file is written atomically; the archive as a whole is not."""
    os.makedirs(path, exist_ok=True)
    root = os.path.realpath(path)
    folders: dict[str, tarfile.TarInfo] = {}
    touched, count = {root}, 0
    try:
        with (
            tarfile.open(fileobj=source or sys.stdin.buffer, mode="r|*", tarinfo=WholeMember) as tar,
            durable.Flusher() as flusher,
        ):
            while member := tar.next():
                target = _inside(root, member.name)
                if member.isdir():
                    os.makedirs(target, exist_ok=True)
                    folders[target] = member
                else:
                    _extract(root, member, target, tar.extractfile(member) if member.isreg() else None, flusher)
                touched.add(os.path.dirname(target) if target != root else root)
                count += 1
                tar.members.clear()  # type: ignore[attr-defined]
    except (tarfile.TarError, EOFError, zlib.error, ValueError, OverflowError) as error:
        raise OSError(errno.EINVAL, f"The body is not a whole tar archive ({error}), after {count} entries") from None
    for folder in {os.stat(each).st_dev: each for each in touched}.values():  # one on each disk
        durable.settle(folder)
    # Last, or a read-only folder could not be filled, and filling one would change its time.
    for target, member in sorted(folders.items(), reverse=True):
        if target != root and not os.path.islink(target):
            os.chmod(target, member.mode & 0o777)
            os.utime(target, (member.mtime, member.mtime))
    durable.sync_path(root)
    return {"entries": count}


def _inside(root: str, name: str) -> str:
    folder, base = os.path.split(os.path.join(root, name.lstrip("/")))
    target = os.path.normpath(os.path.join(os.path.realpath(folder), base))
    if os.path.commonpath([root, target]) != root:
        raise OSError(errno.EINVAL, "This entry of the archive leads out of the folder", name)
    return target


def _extract(
    root: str, member: tarfile.TarInfo, target: str, content: IO[bytes] | None, flusher: durable.Flusher
) -> None:
    if member.isdev():
        raise OSError(errno.EINVAL, "An archive may hold only files, folders and links", member.name)
    drafts.make_parents(target)
    # As tar does, replace a link or a read-only file, and never write through it.
    if os.path.islink(target) or (os.path.isfile(target) and not (content and os.access(target, os.W_OK))):
        os.unlink(target)
    if member.issym():
        os.symlink(member.linkname, target)
    elif member.islnk():
        os.link(_inside(root, member.linkname), target, follow_symlinks=False)
    elif content:
        with contextlib.closing(drafts.Draft(target, member.mode & 0o777)) as draft:
            with open(draft.descriptor, "wb", closefd=False) as file:
                shutil.copyfileobj(content, file, BLOCK_BYTES)
            os.utime(draft.descriptor, (member.mtime, member.mtime))
            draft.commit(flusher)
