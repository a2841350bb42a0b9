"""Just enough of libext2fs, which comes with e2fsprogs, to read a disk."""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_long, c_uint, c_uint64, c_void_p
from typing import NamedTuple

CHUNK_BYTES = 2**18
ROOT = 2
_64_BITS, _IGNORE_CHECKSUMS = 0x20000, 0x200000
_NOT_FOUND, _NOT_A_FOLDER = 2133571404, 2133571402
_INODE = struct.Struct("<HHIIII4xHH12x60s8xI8xHH4x")
_ENTRY = struct.Struct("<I2xBx")
_Visitor = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_void_p, c_void_p)

_library = ctypes.CDLL("libext2fs.so.2")
_library.initialize_ext2_error_table()
_library.error_message.restype = c_char_p


class Inode(NamedTuple):
    number: int
    mode: int
    uid: int
    gid: int
    size_bytes: int
    accessed_at: int
    modified_at: int
    changed_at: int
    links: int
    inline: bytes


def _call(name: str, *arguments: object) -> None:
    function = getattr(_library, f"ext2fs_{name}")
    function.restype = c_long
    if code := function(*arguments):
        kind = errno.ENOENT if code in (_NOT_FOUND, _NOT_A_FOLDER) else errno.EIO
        raise OSError(kind, _library.error_message(c_long(code)).decode())


class Disk:
    """An ext4 file, opened for reading. Every method raises OSError where the disk is damaged."""

    def __init__(self, path: str) -> None:
        self._handle = c_void_p()
        manager = c_void_p.in_dll(_library, "unix_io_manager")
        _call("open", path.encode(), _64_BITS | _IGNORE_CHECKSUMS, 0, 0, manager, byref(self._handle))

    def lookup(self, folder: Inode, name: bytes) -> int:
        """Return the number of the inode that has this name in a folder."""
        number = c_uint()
        _call("lookup", self._handle, c_uint(folder.number), name, len(name), None, byref(number))
        return number.value

    def inode(self, number: int) -> Inode:
        raw = ctypes.create_string_buffer(_INODE.size)
        _call("read_inode", self._handle, c_uint(number), raw)
        mode, uid, size, accessed, changed, modified, gid, links, inline, *high = _INODE.unpack(raw.raw)
        size_high, uid_high, gid_high = high
        uid, gid, size = uid | uid_high << 16, gid | gid_high << 16, size | size_high << 32
        return Inode(number, mode, uid, gid, size, accessed, modified, changed, links, inline)

    def entries(self, folder: Inode) -> list[tuple[bytes, int]]:
        def visit(entry: int, *_: object) -> int:
            number, length = _ENTRY.unpack(ctypes.string_at(entry, _ENTRY.size))
            found.append((ctypes.string_at(entry + _ENTRY.size, length), number))
            return 0

        found: list[tuple[bytes, int]] = []
        _call("dir_iterate", self._handle, c_uint(folder.number), 0, None, _Visitor(visit), None)
        return sorted(entry for entry in found if entry[0] not in (b"", b".", b"..") and b"/" not in entry[0])

    def read(self, inode: Inode, start: int = 0) -> Iterator[bytes]:
        if stat.S_ISLNK(inode.mode) and inode.size_bytes < len(inode.inline):
            yield inode.inline[: inode.size_bytes]
            return
        file, count = c_void_p(), c_uint()
        buffer = ctypes.create_string_buffer(min(CHUNK_BYTES, inode.size_bytes))
        _call("file_open", self._handle, c_uint(inode.number), 0, byref(file))
        try:
            _call("file_llseek", file, c_uint64(start), os.SEEK_SET, None)
            for offset in range(start, inode.size_bytes, CHUNK_BYTES):
                _call("file_read", file, buffer, min(CHUNK_BYTES, inode.size_bytes - offset), byref(count))
                yield ctypes.string_at(buffer, count.value)
        finally:
            _call("file_close", file)
