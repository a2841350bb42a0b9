"""Folders on this machine, as tar streams. An archive comes from a guest, so it is not trusted."""

import errno
import io
import os
import tarfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

from roost_client import local_files

_END = bytes(2 * tarfile.BLOCKSIZE)


def pack(folder: Path, exclude: Sequence[str] = ()) -> Iterator[bytes]:
    """Yield a tar of the folder's files, folders and links. A glob in `exclude` matches a name or a relative path."""
    with tarfile.TarFile(fileobj=io.BytesIO(), mode="w") as describer:
        for path in _walk(folder, folder, [exclude] if isinstance(exclude, str) else exclude):
            member = describer.gettarinfo(path, path.relative_to(folder).as_posix())
            if member is None or member.isdev():  # sockets, pipes and devices
                continue
            member.mtime = int(member.mtime)
            yield member.tobuf()
            if member.isreg():
                yield from _content(path, member.size)
    yield _END


def _walk(root: Path, folder: Path, exclude: Sequence[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        names = (path.name, path.relative_to(root).as_posix())
        if not any(fnmatchcase(name, glob) for name in names for glob in exclude):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(root, path, exclude)


def _content(path: Path, size_bytes: int) -> Iterator[bytes]:
    """Yield exactly the bytes that the header promised, and the padding after them."""
    with path.open("rb") as file:
        while left_bytes := size_bytes - file.tell():
            if not (chunk := file.read(min(left_bytes, local_files.CHUNK_BYTES))):
                raise OSError(errno.EIO, "The file shrank while it was read", str(path))
            yield chunk
    if padding_bytes := -size_bytes % tarfile.BLOCKSIZE:
        yield bytes(padding_bytes)


class _Reader(io.RawIOBase):
    """Chunks as the file that `tarfile` wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = filter(None, chunks), memoryview(b"")
        self.total_bytes = 0

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        self.total_bytes += size
        return size


def unpack(folder: Path, chunks: Iterator[bytes]) -> None:
    """Unpack a tar into the folder, and nowhere else. Each file is atomic; the archive as a whole is not."""
    folder.mkdir(parents=True, exist_ok=True)
    reader, made = _Reader(chunks), {}
    try:
        with tarfile.open(fileobj=reader, mode="r|") as tar:
            for member in tar:
                path = _inside(folder, member.name)
                if path == folder:
                    continue
                _extract(folder, member, path, tar.extractfile(member) if member.isreg() else None)
                if member.isdir():
                    made[path] = member
            reader.readall()
            if reader.total_bytes < tar.offset + len(_END):  # `tarfile` takes a cut header for the end
                raise tarfile.ReadError("it is cut short")
        # Last, or a read-only folder could not be filled, and filling one would change its time.
        for path, member in sorted(made.items(), reverse=True):
            path.chmod(member.mode & 0o777)
            os.utime(path, (member.mtime, member.mtime))
    except (tarfile.TarError, ValueError, OverflowError) as error:
        raise OSError(errno.EINVAL, f"The workspace sent a damaged archive ({error})", str(folder)) from None


def _inside(folder: Path, name: str) -> Path:
    relative = Path(name)
    through_link = any((folder / parent).is_symlink() for parent in relative.parents[:-1])
    if relative.anchor or ".." in relative.parts or through_link:
        raise OSError(errno.EINVAL, "This entry of the archive could lead out of the folder", name)
    return folder / relative


def _extract(folder: Path, member: tarfile.TarInfo, path: Path, content: IO[bytes] | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink() or (path.is_file() and not member.isdir() and not (content and os.access(path, os.W_OK))):
        path.unlink()  # as tar does, so that nothing is written through a link
    if content:
        local_files.replace(path, local_files.chunks_of(content), member.mode & 0o777)
        os.utime(path, (member.mtime, member.mtime))
    elif member.isdir():
        path.mkdir(exist_ok=True)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.islnk():
        os.link(_inside(folder, member.linkname), path, follow_symlinks=False)
    else:
        raise OSError(errno.EINVAL, "An archive may hold only files, folders and links", member.name)
