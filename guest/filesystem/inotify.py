"""Changes under a folder, as the kernel reports them."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator, Sequence

from guest.filesystem import drafts, entries

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
_DELETE_SELF, _MOVE_SELF, _OVERFLOW, _IGNORED, _ONLY_FOLDER, _IS_FOLDER = 0x400, 0x800, 0x4000, 0x8000, 1 << 24, 1 << 30
_TYPES = {_MODIFY: "write", _ATTRIB: "chmod", _MOVED_FROM: "rename", _MOVED_TO: "create"}
_TYPES |= {_CREATE: "create", _DELETE: "remove"}
_HEADER = struct.Struct("iIII")

libc = ctypes.CDLL(None, use_errno=True)

Event = dict[str, str | bool]


def checked(result: int, path: str | None = None) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result


class Watcher:
    def __init__(self, root: str, recursive: bool, exclude: Sequence[str]) -> None:
        self._root, self._recursive, self._exclude = root, recursive, exclude
        self._folders: dict[int, str] = {}
        self._draft = 0, ""
        """The cookie and name of the last draft that was moved."""
        self.ended = False
        self.descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def start(self) -> None:
        self._add("")
        if self._recursive:
            self._add_below("")

    def close(self) -> None:
        os.close(self.descriptor)

    def _add(self, folder: str) -> None:
        path = os.path.join(self._root, folder) if folder else self._root
        mask = sum(_TYPES) | _DELETE_SELF | _MOVE_SELF | _ONLY_FOLDER
        self._folders[checked(libc.inotify_add_watch(self.descriptor, os.fsencode(path), mask), path)] = folder

    def _add_below(self, folder: str) -> list[Event]:
        """Watch the folders inside, and report what appeared there before anyone was watching."""
        found = []
        for name in entries.walk(os.path.join(self._root, folder), exclude=self._exclude):
            relative = os.path.join(folder, name)
            path = os.path.join(self._root, relative)
            if is_folder := os.path.isdir(path) and not os.path.islink(path):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    self._add(relative)
            if folder and not os.path.basename(name).startswith(drafts.PREFIX):
                found.append(self._event("create", relative, is_folder))
        return found

    def _event(self, kind: str, relative: str, is_folder: bool) -> Event:
        path = entries.printable(os.path.join(self._root, relative) if relative else self._root)
        return {"type": kind, "path": path, "name": entries.printable(relative), "is_directory": is_folder}

    def read(self) -> list[Event]:
        try:
            data = os.read(self.descriptor, 65536)
        except BlockingIOError:
            return []
        events: list[Event] = []
        while data:
            watch, mask, cookie, size = _HEADER.unpack_from(data)
            name, data = data[_HEADER.size : _HEADER.size + size], data[_HEADER.size + size :]
            events += self._translate(watch, mask, cookie, os.fsdecode(name.rstrip(b"\0")))
        return events

    def _translate(self, watch: int, mask: int, cookie: int, name: str) -> Iterator[Event]:
        if mask & _OVERFLOW:
            self.start()
            yield self._event("missed", "", True)
        folder = self._folders.pop(watch, None) if mask & _IGNORED else self._folders.get(watch)
        if folder == "" and mask & (_DELETE_SELF | _MOVE_SELF | _IGNORED) and not self.ended:
            self.ended = True
            yield self._event("rename" if mask & _MOVE_SELF else "remove", "", True)
        if folder is None or not name or entries.matches(relative := os.path.join(folder, name), self._exclude):
            return
        if name.startswith(drafts.PREFIX):
            self._draft = (cookie, name) if cookie else self._draft
            return
        is_folder = bool(mask & _IS_FOLDER)
        kinds = [kind for bit, kind in _TYPES.items() if mask & bit]
        if cookie and cookie == self._draft[0]:  # an upload reads as if it had been written in place
            kinds = ["create", "chmod", "write"] if self._draft[1].endswith(drafts.FIRST) else ["write"]
        yield from (self._event(kind, relative, is_folder) for kind in kinds)
        if is_folder and mask & _MOVED_FROM:
            for moved in [key for key, path in self._folders.items() if f"{path}/".startswith(f"{relative}/")]:
                libc.inotify_rm_watch(self.descriptor, moved)
                del self._folders[moved]
        if is_folder and self._recursive and mask & (_CREATE | _MOVED_TO):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self._add(relative)
                yield from self._add_below(relative)
