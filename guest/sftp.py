"""An SFTP server on stdin and stdout, so that no image needs one: version 3, with OpenSSH's extensions.

It runs as the user who connected, so the guest's kernel decides what is allowed.
"""

import errno
import itertools
import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from guest.filesystem import durable
from guest.filesystem.entries import Names

_INIT, _VERSION, _EXTENDED = 1, 2, 200
_STATUS, _HANDLE, _DATA, _NAME, _ATTRIBUTES, _EXTENDED_REPLY = 101, 102, 103, 104, 105, 201
_OK, _EOF, _NO_SUCH_FILE, _DENIED, _FAILURE, _BAD_MESSAGE, _UNSUPPORTED = 0, 1, 2, 3, 4, 5, 8
_CODES = {errno.ENOENT: _NO_SUCH_FILE, errno.ENOTDIR: _NO_SUCH_FILE, errno.EACCES: _DENIED, errno.EPERM: _DENIED}
_SIZE, _OWNER, _MODE, _TIMES = 1, 2, 4, 8
_ATTRIBUTE_FORMATS = {_SIZE: "Q", _OWNER: "II", _MODE: "I", _TIMES: "II"}
_OPEN_FLAGS = {4: os.O_APPEND, 8: os.O_CREAT, 16: os.O_TRUNC, 32: os.O_EXCL}
_MAX_PACKET_BYTES = 2**18
_MAX_DATA_BYTES = _MAX_PACKET_BYTES - 1024
_MAX_HANDLES = 512
_NAMES_PER_REPLY = 100

Attributes = dict[int, tuple[int, ...]]
Reply = tuple[int, bytes]


class _Request:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def numbers(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(f"!{layout}", self._data, self._position)
        self._position += struct.calcsize(f"!{layout}")
        return values

    def string(self) -> bytes:
        return bytes(self.numbers(f"{self.numbers('I')[0]}s")[0])

    def attributes(self) -> Attributes:
        [given] = self.numbers("I")
        return {flag: self.numbers(layout) for flag, layout in _ATTRIBUTE_FORMATS.items() if given & flag}


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _status(code: int, message: str) -> Reply:
    return _STATUS, code.to_bytes(4) + _string(message.encode()) + _string(b"")


def _attributes(of: os.stat_result) -> bytes:
    times = (min(max(int(moment), 0), 2**32 - 1) for moment in (of.st_atime, of.st_mtime))
    return struct.pack("!IQ5I", _SIZE | _OWNER | _MODE | _TIMES, of.st_size, of.st_uid, of.st_gid, of.st_mode, *times)


def _name(path: bytes) -> Reply:
    return _NAME, (1).to_bytes(4) + _string(path) * 2 + bytes(4)


def _change(target: bytes | int, wanted: Attributes) -> None:
    if _SIZE in wanted:
        os.truncate(target, *wanted[_SIZE])
    if _OWNER in wanted:
        os.chown(target, *wanted[_OWNER])
    if _MODE in wanted:
        os.chmod(target, stat.S_IMODE(*wanted[_MODE]))
    if _TIMES in wanted:
        os.utime(target, (wanted[_TIMES][0], wanted[_TIMES][1]))


def _rename(request: _Request) -> None:
    source, target = request.string(), request.string()
    if os.path.lexists(target):
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(source, target)


def _space(request: _Request) -> Reply:
    disk = os.statvfs(request.string())
    return _EXTENDED_REPLY, struct.pack("!11Q", *disk[:8], 0, disk.f_flag & (os.ST_RDONLY | os.ST_NOSUID), disk[9])


def _listing(folder: bytes, entries: list[bytes]) -> Iterator[bytes]:
    names = Names()
    for entry in entries:
        with suppress(FileNotFoundError):
            of = os.lstat(os.path.join(folder, entry))
            owner, group = names.users.get(of.st_uid, of.st_uid), names.groups.get(of.st_gid, of.st_gid)
            when = time.strftime("%b %e %H:%M", time.localtime(of.st_mtime))
            line = f"{stat.filemode(of.st_mode)} {of.st_nlink:4} {owner:<8} {group:<8} {of.st_size:8} {when} "
            yield _string(entry) + _string(line.encode() + entry) + _attributes(of)


class Server:
    def __init__(self) -> None:
        self._handles: dict[bytes, int | Iterator[bytes]] = {}
        self._written: dict[bytes, bytes] = {}
        """The folder of each file that is open for writing, by its handle."""
        self._numbers = itertools.count()
        self._handlers: dict[int | bytes, Callable[[_Request], Reply | None]] = {
            3: self._open,
            4: self._close,
            5: self._read,
            6: self._write,
            7: lambda request: (_ATTRIBUTES, _attributes(os.lstat(request.string()))),
            8: lambda request: (_ATTRIBUTES, _attributes(os.fstat(self._file(request)))),
            9: lambda request: _change(request.string(), request.attributes()),
            10: lambda request: _change(self._file(request), request.attributes()),
            11: self._open_folder,
            12: self._read_folder,
            13: lambda request: os.unlink(request.string()),
            14: lambda request: os.mkdir(request.string(), stat.S_IMODE(*request.attributes().get(_MODE, [0o777]))),
            15: lambda request: os.rmdir(request.string()),
            16: lambda request: _name(os.path.realpath(request.string())),
            17: lambda request: (_ATTRIBUTES, _attributes(os.stat(request.string()))),
            18: _rename,
            19: lambda request: _name(os.readlink(request.string())),
            20: lambda request: os.symlink(request.string(), request.string()),  # OpenSSH's order, not the draft's
            b"posix-rename@openssh.com": lambda request: os.rename(request.string(), request.string()),
            b"hardlink@openssh.com": lambda request: os.link(request.string(), request.string()),
            b"fsync@openssh.com": lambda request: self._flush(request.string()),
            b"expand-path@openssh.com": lambda request: _name(os.path.realpath(os.path.expanduser(request.string()))),
            b"statvfs@openssh.com": _space,
            b"limits@openssh.com": lambda _: (
                _EXTENDED_REPLY,
                struct.pack("!4Q", _MAX_PACKET_BYTES, _MAX_DATA_BYTES, _MAX_DATA_BYTES, _MAX_HANDLES),
            ),
        }

    def serve(self, source: BinaryIO, sink: BinaryIO) -> None:
        while len(header := source.read(4)) == 4:
            if not 5 <= (size_bytes := int.from_bytes(header)) <= _MAX_PACKET_BYTES:
                sys.exit(f"An SFTP packet holds 5 to {_MAX_PACKET_BYTES} bytes.")
            if len(packet := source.read(size_bytes)) < size_bytes:
                return
            request = _Request(packet)
            kind, number = request.numbers("BI")
            if kind == _INIT:
                kind, number, body = _VERSION, 3, self._extensions()
            else:
                kind, body = self._answer(kind, request)
            sink.write(struct.pack("!IBI", len(body) + 5, kind, number) + body)
            sink.flush()

    def _extensions(self) -> bytes:
        names = (name for name in self._handlers if isinstance(name, bytes))
        return b"".join(_string(name) + _string(b"2" if name.startswith(b"statvfs") else b"1") for name in names)

    def _answer(self, kind: int, request: _Request) -> Reply:
        try:
            handler = self._handlers.get(request.string() if kind == _EXTENDED else kind)
            return (handler(request) or _status(_OK, "Success")) if handler else _status(_UNSUPPORTED, "Unsupported")
        except OSError as error:
            return _status(_CODES.get(error.errno or 0, _FAILURE), error.strerror or "Failure")
        except (struct.error, ValueError, OverflowError):
            return _status(_BAD_MESSAGE, "Bad message")

    def _hold(self, acquire: Callable[[], int | Iterator[bytes]], written: bytes | None = None) -> Reply:
        if len(self._handles) >= _MAX_HANDLES:
            raise OSError(errno.EMFILE, f"At most {_MAX_HANDLES} files and folders can be open")
        handle = next(self._numbers).to_bytes(8)
        self._handles[handle] = acquire()
        if written is not None:
            self._written[handle] = os.path.dirname(os.path.realpath(written))
        return _HANDLE, _string(handle)

    def _file(self, request: _Request) -> int:
        return self._descriptor(request.string())

    def _descriptor(self, handle: bytes) -> int:
        if not isinstance(fd := self._handles.get(handle), int):
            raise OSError(errno.EBADF, "That is not an open file")
        return fd

    def _open(self, request: _Request) -> Reply:
        path, [given], wanted = request.string(), request.numbers("I"), request.attributes()
        flags = (os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR)[given & 3] | os.O_NOCTTY
        flags |= sum(flag for bit, flag in _OPEN_FLAGS.items() if given & bit)
        mode = stat.S_IMODE(*wanted.get(_MODE, [0o666]))
        return self._hold(lambda: os.open(path, flags, mode), path if given & 2 else None)

    def _close(self, request: _Request) -> None:
        """Close a handle. A client takes success to mean that its upload is stored."""
        handle = request.string()
        try:
            if handle in self._written:
                self._flush(handle)
        finally:
            self._written.pop(handle, None)
            if isinstance(held := self._handles.pop(handle, None), int):
                os.close(held)

    def _flush(self, handle: bytes) -> None:
        durable.sync(self._descriptor(handle))
        if handle in self._written:
            durable.settle(os.fsdecode(self._written[handle]))

    def _read(self, request: _Request) -> Reply:
        fd, (offset, size_bytes) = self._file(request), request.numbers("QI")
        data = os.pread(fd, min(size_bytes, _MAX_DATA_BYTES), offset)
        return (_DATA, _string(data)) if data or not size_bytes else _status(_EOF, "End of file")

    def _write(self, request: _Request) -> None:
        fd, [offset], data = self._file(request), request.numbers("Q"), request.string()
        while data:
            written = os.pwrite(fd, data, offset)
            offset, data = offset + written, data[written:]

    def _open_folder(self, request: _Request) -> Reply:
        path = request.string()
        return self._hold(lambda: _listing(os.path.abspath(path), [b".", b"..", *os.listdir(path)]))

    def _read_folder(self, request: _Request) -> Reply:
        if not isinstance(listing := self._handles.get(request.string()), Iterator):
            raise OSError(errno.EBADF, "That is not an open folder")
        entries = list(itertools.islice(listing, _NAMES_PER_REPLY))
        return (_NAME, len(entries).to_bytes(4) + b"".join(entries)) if entries else _status(_EOF, "End of folder")


if __name__ == "__main__":
    Server().serve(sys.stdin.buffer, sys.stdout.buffer)
