"""Describing and walking folders."""

import contextlib
import fnmatch
import itertools
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from guest.filesystem import attributes, drafts

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}


def printable(text: str) -> str:
    """Replace the bytes of a name that are not UTF-8, which cannot travel as JSON text."""
    return os.fsencode(text).decode(errors="replace")


def _read_table(path: str) -> bytes:
    # Not `guest.users`: importing it, and asyncio with it, would triple the start-up time of each search.
    try:
        with open(drafts.open_regular(path, os.O_RDONLY), "rb") as table:
            return table.read(1 << 20)
    except OSError:
        return b""


class Names:
    """Users and groups by number, read once for many entries."""

    def __init__(self, read: Callable[[str], bytes] = _read_table) -> None:
        self.users, self.groups = self._parse(read("/etc/passwd")), self._parse(read("/etc/group"))

    @staticmethod
    def _parse(table: bytes) -> dict[int, str]:
        rows = [line.split(":") for line in table.decode(errors="replace").splitlines()]
        return {int(row[2]): row[0] for row in reversed(rows) if len(row) > 2 and row[2].isdecimal()}


def describe(path: str, names: Names, *, follow: bool = False) -> dict[str, Any]:
    status = os.stat(path, follow_symlinks=follow)
    entry = describe_status(path, status, names) | {"attributes": attributes.read(path, status)}
    if stat.S_ISLNK(status.st_mode):
        entry["target"] = printable(os.readlink(path))
        entry["target_type"] = None
        if os.path.exists(path):
            entry["real_path"] = printable(os.path.realpath(path))
            entry["target_type"] = type_of(os.stat(path).st_mode)
    return entry


def type_of(mode: int) -> str:
    return _TYPES.get(stat.S_IFMT(mode), "other")


def describe_status(path: str, status: os.stat_result, names: Names) -> dict[str, Any]:
    return {
        "path": printable(path),
        "name": printable(os.path.basename(path)),
        "type": type_of(status.st_mode),
        "size_bytes": status.st_size,
        "mode": f"{stat.S_IMODE(status.st_mode):04o}",
        "permissions": stat.filemode(status.st_mode),
        "uid": status.st_uid,
        "gid": status.st_gid,
        "owner": names.users.get(status.st_uid, str(status.st_uid)),
        "group": names.groups.get(status.st_gid, str(status.st_gid)),
        "modified_at": status.st_mtime,
        "accessed_at": status.st_atime,
        "changed_at": status.st_ctime,
    }


def matches(relative_path: str, patterns: Sequence[str]) -> bool:
    """Whether a path matches any of the patterns.

    A pattern without a slash is for the name alone. `*` crosses folders, and a leading `**/` may match none.
    """
    return any(
        fnmatch.fnmatchcase(relative_path if "/" in pattern else os.path.basename(relative_path), pattern)
        or (pattern.startswith("**/") and fnmatch.fnmatchcase(relative_path, pattern[3:]))
        for pattern in patterns
    )


def _scan(folder: str) -> list[tuple[str, bool]]:
    with os.scandir(folder) as found:
        return [(each.name, each.is_dir(follow_symlinks=False)) for each in found]


def walk(
    root: str,
    depth: int = 256,
    exclude: Sequence[str] = (),
    after: Sequence[str] = (),
    strict: bool = False,
    scan: Callable[[str], list[tuple[str, bool]]] = _scan,
) -> Iterator[str]:
    """Relative paths in order of name, each folder before its contents, from the one that follows `after`.

    Links are not followed. Folders below the root that cannot be read are passed over, unless `strict`.
    `scan` gives the names in a folder, and whether each is a folder.
    """

    def below(parts: list[str]) -> Iterator[str]:
        try:
            children = sorted((printable(name), name, folder) for name, folder in scan(os.path.join(root, *parts)))
        except OSError:
            if strict or not parts:
                raise
            return
        shown = [printable(part) for part in parts]
        for shown_name, name, is_folder in children:
            position, relative = [*shown, shown_name], "/".join([*parts, name])
            if position < start[: len(position)] or matches(relative, exclude):
                continue
            if position > start:
                yield relative
            if is_folder and len(position) < depth:
                yield from below([*parts, name])

    start = list(after)
    return below([])


def page(root: str, walked: Iterator[str], limit: int, describe: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """Describe the next paths of a walk, and give the cursor of the page after them."""
    items, found = [], list(itertools.islice(walked, limit + 1))
    for relative in found[:limit]:
        with contextlib.suppress(FileNotFoundError):
            items.append(describe(os.path.join(root, relative)))
    return {"items": items, "next_cursor": printable(found[-2]) if len(found) > limit else None}
