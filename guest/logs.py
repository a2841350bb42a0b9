"""A stream of output, addressed by byte offset.

Both ends stay in memory, so they survive a full disk and `rm -rf`. The rest goes to files that are never held open,
since an open file that someone deletes would keep gVisor from saving the workspace.
"""

import itertools
import os
import shutil
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from guest.registry import Refusal
from guest.wire import Message

FOLDER = "/var/log/roost"
MAX_PAGE_BYTES = 2 * 2**20
_END_BYTES = 2**16
_SPILL_BYTES = 2**19
_SEGMENT_BYTES = 8 * 2**20
_MAX_DISK_BYTES = 256 * 2**20
"""For all logs together. The oldest files go first."""
_DISK_SHARE = 0.5
"""Of the space that would be free without logs."""


@dataclass(eq=False)
class _Segment:
    owner: list["_Segment"]
    path: str
    start: int
    size: int = 0


class _Disk:
    def __init__(self) -> None:
        self._segments: deque[_Segment] = deque()
        self._numbers = itertools.count()
        self._used_bytes = 0
        self._swept = False

    def append(self, owner: list[_Segment], offset: int, data: bytearray) -> None:
        """Write a piece of a log to the disk. What cannot be written is lost."""
        with suppress(OSError):
            if not self._make_room(len(data)):
                return
            last = owner[-1] if owner else None
            if not last or last.start + last.size != offset or last.size >= _SEGMENT_BYTES or not _is_whole(last):
                last = _Segment(owner, f"{FOLDER}/{next(self._numbers)}", offset)
                owner.append(last)
                self._segments.append(last)
            with open(last.path, "ab" if last.size else "xb", buffering=0) as file:
                written = file.write(data)
            last.size += written
            self._used_bytes += written

    def remove(self, segment: _Segment) -> None:
        segment.owner.remove(segment)
        self._segments.remove(segment)
        self._used_bytes -= segment.size
        with suppress(OSError):
            os.unlink(segment.path)

    def _make_room(self, size_bytes: int) -> bool:
        if not self._swept:  # of an earlier boot's logs
            shutil.rmtree(FOLDER, ignore_errors=True)
            self._swept = True
        os.makedirs(FOLDER, 0o700, exist_ok=True)
        disk = os.statvfs(FOLDER)
        allowed_bytes = min(_MAX_DISK_BYTES, (disk.f_bavail * disk.f_frsize + self._used_bytes) * _DISK_SHARE)
        while self._segments and self._used_bytes + size_bytes > allowed_bytes:
            self.remove(self._segments[0])
        return size_bytes <= allowed_bytes


_disk = _Disk()


class Log:
    def __init__(self, spills: bool = True) -> None:
        """Start an empty log.

        With `spills` off it stays in memory, and its owner must bound it with `forget_before`.
        """
        self.size = 0
        self._spills = spills
        self._head = b""
        self._tail = bytearray()
        self._segments: list[_Segment] = []

    @property
    def memory_bytes(self) -> int:
        return len(self._head) + len(self._tail)

    def append(self, data: bytes) -> None:
        self._tail += data
        self.size += len(data)
        if self._spills and len(self._tail) > _SPILL_BYTES:
            self._head = self._head or bytes(self._tail[:_END_BYTES])
            self._spill(len(self._tail) - _END_BYTES)

    def forget_before(self, offset: int) -> None:
        del self._tail[: max(offset - (self.size - len(self._tail)), 0)]

    def move_to_disk(self) -> None:
        """Free the log's memory, by writing what it holds there to the disk."""
        self._head = b""
        if self._tail:
            self._spill(len(self._tail))

    def delete(self) -> None:
        for segment in list(self._segments):
            _disk.remove(segment)

    def read(self, offset: int, limit_bytes: int) -> tuple[int, bytes]:
        """The first unbroken run of bytes that is still kept at or after `offset`, and where it starts."""
        start, data = self._piece(offset, limit_bytes)
        while data and len(data) < limit_bytes:
            following, more = self._piece(start + len(data), limit_bytes - len(data))
            if following != start + len(data) or not more:
                break
            data += more
        return start, data

    def page(self, offset: int, limit_bytes: int) -> Message:
        if offset < 0 or not 0 < limit_bytes <= MAX_PAGE_BYTES:
            raise Refusal("EINVAL", f"A page starts at offset 0 or later, and holds 1 to {MAX_PAGE_BYTES} bytes.")
        start, data = self.read(offset, limit_bytes)
        return {"data": data, "offset": start, "next_offset": start + len(data), "total_bytes": self.size}

    def ends(self, limit_bytes: int) -> tuple[bytes, bytes]:
        """Return the log's head and tail, cut between characters. A log within the limit is all head."""
        start, head = self.read(0, self.size if self.size <= limit_bytes else limit_bytes // 2)
        if len(head) == self.size:
            return head, b""
        head = b"" if start else _without_cut_character(head)
        offset, tail = max(self.size - limit_bytes // 2, len(head)), b""
        while offset < self.size:
            start, tail = self.read(offset, limit_bytes)
            offset = start + len(tail)
        return head, tail[:3].lstrip(_CONTINUATIONS) + tail[3:]

    def _spill(self, count: int) -> None:
        _disk.append(self._segments, self.size - len(self._tail), self._tail[:count])
        self._tail = self._tail[count:]

    def _piece(self, offset: int, limit_bytes: int) -> tuple[int, bytes]:
        if offset < len(self._head):
            return offset, self._head[offset : offset + limit_bytes]
        for segment in self._segments:
            if (start := max(offset, segment.start)) < segment.start + segment.size and _is_whole(segment):
                with suppress(OSError), open(segment.path, "rb", buffering=0) as file:
                    return start, os.pread(file.fileno(), limit_bytes, start - segment.start)
        first = self.size - len(self._tail)
        start = min(max(offset, first), self.size)
        return start, bytes(self._tail[start - first : start - first + limit_bytes])


_CONTINUATIONS = bytes(range(0x80, 0xC0))


def _without_cut_character(data: bytes) -> bytes:
    for back, byte in enumerate(reversed(data[-3:]), 1):
        if byte not in _CONTINUATIONS:
            length = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
            return data[:-back] if length > back else data
    return data


def _is_whole(segment: _Segment) -> bool:
    with suppress(OSError):
        return os.lstat(segment.path).st_size == segment.size
    return False
